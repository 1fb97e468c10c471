#include "corpus/records/documents.h"

#include <algorithm>
#include <deque>

#include "base/format.h"
#include "base/json_string.h"
#include "base/parallel_map.h"
#include "base/progress.h"
#include "corpus/records/text_field.h"
#include "corpus/records/text_stream.h"

namespace triax::corpus {
namespace {

constexpr size_t batch_bytes = size_t{1} << 18;
constexpr size_t batch_records = size_t{1} << 14;
constexpr int64_t most_damage_notes = 20;

struct TextBatch : StreamBatch {
  struct Entry {
    const Path* file;
    RawRecord::Kind kind;
    int64_t line;
    size_t size;  // of its text in `texts`
    bool continues;
    int64_t text_bytes = 0;  // that the worker got
    bool ends_document = false;
  };

  std::string texts;
  std::vector<Value> rows;  // of the entries that are rows
  std::vector<Entry> entries;
  int64_t stored_bytes_read = 0;  // up to its end, over all files
  std::vector<std::string> damage;
  std::exception_ptr read_failure;  // it comes after the entries
};

std::string json_of_row(const Value& row) {
  std::string json;
  for (size_t i = 0; i < row.items.size(); ++i) {
    const Value& cell = row.items[i];
    if (cell.kind == Value::Kind::null) continue;
    json += json.empty() ? "" : ",";
    json += json_string(row.keys[i]) + ":" +
            (cell.kind == Value::Kind::text ? json_string(cell.text) : cell.text);
  }
  return "{" + json + "}";
}

class DocumentStream final : public BatchStreamOf<TextBatch> {
 public:
  DocumentStream(const InputFiles& inputs, const ReadOptions& options, const FindCut& find_cut,
                 std::span<DocumentWorker* const> workers, const std::string& label,
                 ReadCounts& counts)
      : options_(options),
        workers_(workers),
        files_(inputs.files),
        record_options_{
            options.separator, find_cut,
            options.conversations ? conversation_fields : std::vector{options.text_field},
            options.skip_damaged ? Checksum::first : Checksum::last},
        counts_(counts),
        progress_(label, inputs.bytes) {
    while (fields_.size() < workers.size()) fields_.emplace_back(options.text_field);
  }

 private:
  using Kind = RawRecord::Kind;

  bool read(TextBatch& batch) override {
    if (file_ == files_.size()) return false;
    batch.texts.reserve(batch_bytes + batch_bytes / 2);
    try {
      for (size_t size = 0;
           file_ < files_.size() && size < batch_bytes && batch.entries.size() < batch_records;) {
        size += read_record(batch);
      }
    } catch (...) {
      batch.read_failure = std::current_exception();
      file_ = files_.size();
    }
    batch.texts.append(json_padding, ' ');
    batch.stored_bytes_read = finished_bytes_ + (reader_ ? reader_->stored_bytes_read() : 0);
    return true;
  }

  // Gives its size.
  int64_t read_record(TextBatch& batch) {
    if (!reader_) reader_ = open_records(files_[file_], record_options_);
    if (std::optional<RawRecord> record = reader_->next()) {
      const int64_t size = record->size();
      batch.texts += record->text;
      if (record->kind == Kind::row) batch.rows.push_back(std::move(record->row));
      batch.entries.push_back(
          {&files_[file_], record->kind, record->line, record->text.size(), inside_document_});
      inside_document_ = record->kind == Kind::text_part;
      return size;
    }
    finished_bytes_ += reader_->stored_bytes_read();
    found_separator_ |= reader_->found_separator();
    reader_.reset();
    inside_document_ = false;
    ++file_;
    return 0;
  }

  void work(TextBatch& batch) const override {
    std::string_view texts = batch.texts;
    auto row = batch.rows.begin();
    for (TextBatch::Entry& entry : batch.entries) {
      add_record(entry, texts.substr(0, entry.size), entry.kind == Kind::row ? &*row++ : nullptr,
                 batch);
      texts.remove_prefix(entry.size);
    }
    if (batch.read_failure) std::rethrow_exception(batch.read_failure);
  }

  void report(const Location& where, std::string_view cause, std::string_view skipped,
              TextBatch& batch) const {
    const std::string message = fmt::format("{}: {}", where.text(), cause);
    if (!options_.skip_damaged) {
      throw InputError("{}, or pass --skip-damaged to skip {}", message, skipped);
    }
    batch.damage.push_back(fmt::format("{} (skipped {})", message, skipped));
  }

  std::string valid_lines(std::string_view text, Location where, TextBatch& batch) const {
    std::string kept;
    for (; !text.empty(); ++where.line) {
      const std::string_view line = text.substr(0, std::min(text.find('\n'), text.size()) + 1);
      try {
        if (const auto invalid = find_invalid_byte(line)) throw InputError(invalid->message);
        workers_[batch.thread]->check_line(line);
        kept += line;
      } catch (const InputError& error) {
        report(where, error.what(), "the line", batch);
      }
      text.remove_prefix(line.size());
    }
    return kept;
  }

  static bool accepts(DocumentWorker& worker, std::string_view text, TextBatch::Entry& entry) {
    try {
      worker.add(text, {entry.continues, entry.ends_document});
    } catch (const InputError&) {
      return false;
    }
    entry.text_bytes = std::ssize(text);
    return true;
  }

  void add_record(TextBatch::Entry& entry, std::string_view text, const Value* row,
                  TextBatch& batch) const {
    const auto where = [&] { return Location{*entry.file, entry.line}; };
    if (entry.kind == Kind::damage) return report(where(), text, "the rest of the file", batch);
    if (entry.kind == Kind::skipped) return report(where(), text, "it", batch);
    DocumentWorker& worker = *workers_[batch.thread];
    entry.ends_document = entry.kind != Kind::text_part;
    std::string kept;
    if (entry.kind != Kind::json && row == nullptr) {
      if (options_.conversations) {
        throw InputError("{}: is plain text; --chat reads JSON Lines, JSON, CSV, Parquet or Arrow",
                         entry.file->string());
      }
      if (!find_invalid_byte(text) && accepts(worker, text, entry)) return;
      text = kept = valid_lines(text, where(), batch);
    }
    try {
      TextField& field = fields_[batch.thread];
      if (options_.conversations) {
        if (row != nullptr) text = kept = json_of_row(*row);
        if (const auto invalid = find_invalid_byte(text)) throw InputError(invalid->message);
      } else if (row != nullptr) {
        text = field.text_of_row(*row);
      } else if (entry.kind == Kind::json) {
        text = field.text_of_json(text, /*is_padded=*/true);
      }
      worker.add(text, {entry.continues, entry.ends_document});
      entry.text_bytes = std::ssize(text);
    } catch (const InputError& error) {
      report(where(), error.what(), "it", batch);
      entry.ends_document = entry.kind == Kind::text_end;  // its earlier parts still count
      if (entry.ends_document) worker.add({}, {entry.continues, true});
    }
  }

  void deliver(TextBatch& batch) override {
    workers_[batch.thread]->deliver();
    for (const TextBatch::Entry& entry : batch.entries) {
      counts_.text_bytes += entry.text_bytes;
      document_bytes_ += entry.text_bytes;
      if (!entry.ends_document) continue;
      ++(document_bytes_ > 0 ? counts_.documents : counts_.empty);
      document_bytes_ = 0;
    }
    for (const std::string& message : batch.damage) {
      if (counts_.damaged < most_damage_notes) note(message);
      if (counts_.damaged == most_damage_notes) note("further damage is only counted");
      ++counts_.damaged;
    }
    progress_.update(batch.stored_bytes_read, format_count(counts_.documents) + " documents");
  }

  void finish() override {
    if (!options_.separator || found_separator_) return;
    note(fmt::format("no plain-text file has the separator line \"{}\"", *options_.separator));
  }

  const ReadOptions& options_;
  std::span<DocumentWorker* const> workers_;  // one for each thread
  mutable std::deque<TextField> fields_;      // likewise

  const std::vector<Path>& files_;
  RecordOptions record_options_;
  size_t file_ = 0;
  std::unique_ptr<RecordReader> reader_;
  int64_t finished_bytes_ = 0;
  bool inside_document_ = false;
  bool found_separator_ = false;

  ReadCounts& counts_;
  int64_t document_bytes_ = 0;  // of the open document
  ProgressBar progress_;
};

}  // namespace

ReadCounts read_documents(const InputFiles& inputs, const ReadOptions& options,
                          const FindCut& find_cut, std::span<DocumentWorker* const> workers,
                          const std::string& label) {
  ensure(!workers.empty(), "there is a worker");
  ReadCounts counts;
  const auto open = [&](size_t) {
    return std::make_unique<DocumentStream>(inputs, options, find_cut, workers, label, counts);
  };
  ParallelMap({inputs.bytes}, open, static_cast<int>(workers.size())).wait();
  return counts;
}

}  // namespace triax::corpus
