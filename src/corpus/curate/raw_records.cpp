#include "corpus/curate/raw_records.h"

#include "base/format.h"
#include "base/text_tools.h"
#include "corpus/records/input_files.h"
#include "corpus/records/json_text.h"

namespace triax::corpus::curate {
namespace {

// By the name's ending, or by the content if that says nothing.
std::optional<WebFormat> web_format_of(const Path& file) {
  if (const auto format = web_format_by_name(file)) return format;
  if (format_by_name(file)) return std::nullopt;
  try {
    ByteSource source(file);
    const std::string_view start = source.next_block();
    if (start.starts_with("WARC/")) return WebFormat::warc;
    if (starts_as_html(start)) return WebFormat::html;
  } catch (const DamageError&) {
    return std::nullopt;  // the text reader will report it
  }
  return std::nullopt;
}

bool is_capture(const WarcRecord& record) {
  // Crawlers keep their own logs and name look-ups among the pages.
  if (record.url.starts_with("dns:") || record.url.starts_with("metadata:")) return false;
  return record.type == "response" || record.type == "resource" || record.type == "conversion";
}

RawRecord read_html_file(const InputFile& file) {
  RawRecord record{.kind = RawRecord::Kind::html, .file = &file, .position = "1"};
  try {
    ByteSource source(file.path);
    for (std::string_view block; !(block = source.next_block()).empty();) {
      record.bytes += block;
      if (std::ssize(record.bytes) <= max_page_bytes) continue;
      throw DamageError("the page passes the limit of {}", format_bytes(max_page_bytes));
    }
  } catch (const DamageError& error) {
    record.kind = RawRecord::Kind::damage;
    record.bytes = std::string(error.what());
  }
  return record;
}

}  // namespace

bool starts_as_html(std::string_view bytes) {
  if (bytes.starts_with(utf8_byte_order_mark)) bytes.remove_prefix(utf8_byte_order_mark.size());
  const std::string start = ascii_lowered(bytes.substr(0, 1024));
  const size_t first = start.find_first_not_of(" \t\r\n");
  return first != std::string::npos && start[first] == '<' &&
         (start.find("<!doctype html") != std::string::npos ||
          start.find("<html") != std::string::npos);
}

std::string RawRecord::place() const {
  return file->path + (position.starts_with("byte") ? ": " : ":") + position;
}

std::optional<RawRecord> RawReader::next() {
  while (true) {
    if (text_ || warc_) {
      if (auto record = text_ ? next_of_text() : next_of_warc()) return record;
      finished_bytes_ += group_.files[opened_ - 1].bytes;
      text_.reset();
      warc_.reset();
    }
    if (opened_ == group_.files.size()) return std::nullopt;
    if (auto page = open(group_.files[opened_++])) return page;
  }
}

std::optional<RawRecord> RawReader::open(const InputFile& file) {
  const std::optional<WebFormat> format = web_format_of(file.path);
  if (format == WebFormat::html) {
    finished_bytes_ += file.bytes;
    return read_html_file(file);
  }
  if (format == WebFormat::warc) {
    warc_.emplace(file.path);
  } else {
    // A document is judged whole, so it is never cut into parts.
    text_.emplace(file.path, source_.separator, [](std::string_view) { return std::nullopt; });
  }
  return std::nullopt;
}

std::optional<RawRecord> RawReader::next_of_text() {
  const std::optional<Record> record = text_->next();
  if (!record) return std::nullopt;
  RawRecord raw{.file = &group_.files[opened_ - 1], .position = std::to_string(record->line)};
  raw.bytes.reserve(record->text.size() + json_padding);
  raw.bytes = record->text;
  if (record->kind == Record::Kind::json) {
    raw.kind = RawRecord::Kind::json;
    raw.bytes.append(json_padding, ' ');
  } else if (record->kind == Record::Kind::damage) {
    raw.bytes += " (the rest of the file is lost)";
  } else if (record->kind != Record::Kind::bad_row) {
    raw.kind = RawRecord::Kind::text;
  }
  return raw;
}

std::optional<RawRecord> RawReader::next_of_warc() {
  while (std::optional<WarcRecord> record = warc_->next()) {
    const bool is_damaged = !record->damage.empty();
    if (!is_damaged && !is_capture(*record)) continue;
    RawRecord raw{.kind = is_damaged ? RawRecord::Kind::damage : RawRecord::Kind::warc,
                  .file = &group_.files[opened_ - 1],
                  .position = std::move(record->place),
                  .bytes = std::move(is_damaged ? record->damage : record->block)};
    raw.warc = std::move(*record);
    return raw;
  }
  return std::nullopt;
}

int64_t RawReader::stored_bytes_read() const {
  if (text_) return finished_bytes_ + text_->stored_bytes_read();
  return finished_bytes_ + (warc_ ? warc_->stored_bytes_read() : 0);
}

}  // namespace triax::corpus::curate
