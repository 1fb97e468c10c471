#include "corpus/curate/input_reader.h"

#include "base/format.h"
#include "base/text_tools.h"
#include "corpus/curate/segment_joiner.h"
#include "corpus/records/formats.h"
#include "corpus/records/input_files.h"

namespace triax::corpus::curate {
namespace {

constexpr int64_t max_page_bytes = int64_t{64} << 20;

// By the name's ending, or by the content if that says nothing.
std::optional<WebFormat> web_format_of(const Path& file) {
  if (const auto format = web_format_by_name(file)) return format;
  if (format_by_name(file) != nullptr) return std::nullopt;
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

InputRecord input_record_of(WarcRecord record, const InputFile* file) {
  const bool is_damaged = !record.damage.empty();
  InputRecord raw{.kind = is_damaged ? InputRecord::Kind::damage : InputRecord::Kind::warc,
                  .file = file,
                  .position = std::move(record.place),
                  .bytes = is_damaged ? record.damage : std::move(record.block)};
  raw.size = std::ssize(raw.bytes);
  raw.warc = std::move(record);
  return raw;
}

InputRecord read_html_file(const InputFile& file) {
  InputRecord record{.kind = InputRecord::Kind::html, .file = &file, .position = "1"};
  try {
    ByteSource source(file.path);
    record.bytes.reserve(std::min(file.bytes, max_page_bytes));
    for (std::string_view block; !(block = source.next_block()).empty();) {
      record.bytes += block;
      if (std::ssize(record.bytes) <= max_page_bytes) continue;
      throw DamageError("the page passes the limit of {}", format_bytes(max_page_bytes));
    }
  } catch (const DamageError& error) {
    record.kind = InputRecord::Kind::damage;
    record.bytes = std::string(error.what());
  }
  record.size = std::ssize(record.bytes);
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

std::string InputRecord::place() const {
  return file->path + (position.starts_with("byte") ? ": " : ":") + position;
}

InputReader::InputReader(const InputGroup& group, const Source& source)
    : group_(group), source_(source), joiner_(std::make_unique<SegmentJoiner>()) {}

InputReader::~InputReader() = default;

std::optional<InputRecord> InputReader::next() {
  while (true) {
    if (text_ || warc_) {
      if (auto record = text_ ? next_of_text() : next_of_warc()) return record;
      finished_bytes_ += group_.files[opened_ - 1].bytes;
      text_.reset();
      warc_.reset();
    }
    if (opened_ == group_.files.size()) return next_left_waiting();
    if (auto page = open(group_.files[opened_++])) return page;
  }
}

std::optional<InputRecord> InputReader::open(const InputFile& file) {
  const std::optional<WebFormat> format = web_format_of(file.path);
  if (format == WebFormat::html) {
    finished_bytes_ += file.bytes;
    return read_html_file(file);
  }
  if (format == WebFormat::warc) {
    warc_.emplace(file.path);
  } else {
    // A document is judged whole, so it is never cut into parts.
    text_ =
        open_records(file.path, {.separator = source_.separator, .fields = {source_.text_field}});
  }
  return std::nullopt;
}

std::optional<InputRecord> InputReader::next_of_text() {
  std::optional<RawRecord> raw = text_->next();
  if (!raw) return std::nullopt;
  InputRecord record{.file = &group_.files[opened_ - 1], .position = std::to_string(raw->line)};
  record.bytes.reserve(raw->text.size() + json_padding);
  record.bytes = raw->text;
  if (raw->kind == RawRecord::Kind::json) {
    record.kind = InputRecord::Kind::json;
    record.bytes.append(json_padding, ' ');
  } else if (raw->kind == RawRecord::Kind::row) {
    record.kind = InputRecord::Kind::row;
  } else if (raw->kind == RawRecord::Kind::damage) {
    record.bytes += " (the rest of the file is lost)";
  } else if (raw->kind != RawRecord::Kind::skipped) {
    record.kind = InputRecord::Kind::text;
  }
  record.size = raw->has_fields() ? raw->size() + int64_t{json_padding} : std::ssize(record.bytes);
  record.row = std::move(raw->row);
  return record;
}

std::optional<InputRecord> InputReader::next_of_warc() {
  while (!joiner_->is_full()) {
    std::optional<WarcRecord> next = warc_->next();
    if (!next) return std::nullopt;
    std::optional<InputRecord> record =
        input_record_of(std::move(*next), &group_.files[opened_ - 1]);
    const bool goes_on_earlier_group = record->warc.type == "continuation" &&
                                       group_.first_file > 0 && !has_met_capture_ &&
                                       !joiner_->waits_for(record->warc);
    if (record->kind == InputRecord::Kind::damage || goes_on_earlier_group) return record;
    has_met_capture_ |= is_capture(record->warc);
    if (is_segment(record->warc)) record = joiner_->add(std::move(*record));
    if (record && is_capture(record->warc)) return record;
  }
  return joiner_->give_up();
}

// A crawler cuts a record where a file is full, so the rest opens the files after this group.
std::optional<InputRecord> InputReader::next_left_waiting() {
  while (joiner_->is_waiting()) {
    const size_t later = group_.first_file + group_.files.size() + later_files_read_++;
    if (joiner_->is_full() || later >= group_.source_files->size() ||
        web_format_of((*group_.source_files)[later]) != WebFormat::warc) {
      later_files_read_ = group_.source_files->size();
      return joiner_->give_up();
    }
    WarcReader reader((*group_.source_files)[later]);
    while (std::optional<WarcRecord> record = reader.next()) {
      if (is_capture(*record)) {
        later_files_read_ = group_.source_files->size();
        break;
      }
      if (!is_segment(*record) || !joiner_->waits_for(*record)) continue;
      auto whole = joiner_->add(input_record_of(std::move(*record), &group_.files.back()));
      if (!whole || !is_capture(whole->warc)) continue;
      --later_files_read_;  // it may hold the rest of another record too
      return whole;
    }
  }
  return std::nullopt;
}

int64_t InputReader::stored_bytes_read() const {
  if (text_) return finished_bytes_ + text_->stored_bytes_read();
  return finished_bytes_ + (warc_ ? warc_->stored_bytes_read() : 0);
}

}  // namespace triax::corpus::curate
