#include "corpus/records/documents.h"

#include <algorithm>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "base/format.h"
#include "base/progress.h"
#include "base/unicode.h"
#include "corpus/records/json_text.h"

namespace triax::corpus {
namespace {

constexpr size_t batch_bytes = size_t{1} << 18;
constexpr size_t batch_records = size_t{1} << 14;
constexpr int64_t most_damage_notes = 20;

// Records that follow each other in the input, and what became of them.
struct Batch {
  struct Entry {
    const Path* file;
    Record::Kind kind;
    int64_t line;
    size_t end;              // in `bytes`
    int64_t text_bytes = 0;  // that the worker got
  };

  int64_t number = 0;
  std::string bytes;
  std::vector<Entry> entries;
  int64_t stored_bytes_read = 0;  // up to its end, over all files
  std::vector<std::string> damage;
  std::exception_ptr failure;  // it comes after the entries
};

class BatchReader {
 public:
  BatchReader(const InputFiles& inputs, const ReadOptions& options, const FindCut& find_cut)
      : files_(inputs.files), options_(options), find_cut_(find_cut) {}

  // False after the last batch.
  bool read(Batch& batch) {
    if (file_ == files_.size()) return false;
    batch.number = batches_++;
    batch.bytes.clear();
    batch.entries.clear();
    batch.damage.clear();
    try {
      while (file_ < files_.size() && batch.bytes.size() < batch_bytes &&
             batch.entries.size() < batch_records) {
        read_record(batch);
      }
    } catch (...) {
      batch.failure = std::current_exception();
      file_ = files_.size();
    }
    batch.bytes.append(json_padding, ' ');
    batch.stored_bytes_read = finished_bytes_ + (reader_ ? reader_->stored_bytes_read() : 0);
    return true;
  }

  bool found_separator() const { return found_separator_; }

 private:
  void read_record(Batch& batch) {
    if (!reader_) reader_.emplace(files_[file_], options_.separator, find_cut_);
    if (const std::optional<Record> record = reader_->next()) {
      batch.bytes += record->text;
      batch.entries.push_back({&files_[file_], record->kind, record->line, batch.bytes.size()});
      return;
    }
    finished_bytes_ += reader_->stored_bytes_read();
    found_separator_ |= reader_->found_separator();
    reader_.reset();
    ++file_;
  }

  const std::vector<Path>& files_;
  const ReadOptions& options_;
  const FindCut& find_cut_;
  size_t file_ = 0;
  std::optional<RecordReader> reader_;
  int64_t batches_ = 0;
  int64_t finished_bytes_ = 0;
  bool found_separator_ = false;
};

// Parses and checks one thread's batches, and hands their text to its worker.
class BatchParser {
 public:
  BatchParser(const ReadOptions& options, DocumentWorker& worker, Batch& batch)
      : skip_damaged_(options.skip_damaged),
        json_(options.text_field),
        worker_(worker),
        batch_(batch) {}

  void parse() {
    size_t begin = 0;
    for (Batch::Entry& entry : batch_.entries) {
      parse_entry(entry, std::string_view(batch_.bytes).substr(begin, entry.end - begin));
      begin = entry.end;
    }
  }

 private:
  void parse_entry(Batch::Entry& entry, std::string_view text) {
    if (entry.kind == Record::Kind::damage) {
      return report(entry, entry.line, text, "the rest of the file");
    }
    if (entry.kind == Record::Kind::bad_row) return report(entry, entry.line, text, "it");
    if (entry.kind != Record::Kind::json) text = valid_lines(entry, text);
    try {
      if (entry.kind == Record::Kind::json) text = json_.text_of(text);
      worker_.add(text, entry.kind != Record::Kind::text_part);
      entry.text_bytes = std::ssize(text);
    } catch (const InputError& error) {
      report(entry, entry.line, error.what(), "it");
      if (entry.kind == Record::Kind::json) entry.kind = Record::Kind::damage;
      if (entry.kind == Record::Kind::text_end) worker_.add({}, true);
    }
  }

  std::string_view valid_lines(const Batch::Entry& entry, std::string_view text) {
    if (!find_invalid_utf8(text)) return text;
    kept_lines_.clear();
    for (int64_t number = entry.line; !text.empty(); ++number) {
      const std::string_view line = text.substr(0, std::min(text.find('\n'), text.size()) + 1);
      if (const auto offset = find_invalid_utf8(line)) {
        report(entry, number,
               fmt::format("the byte 0x{:02X} is not valid UTF-8; convert the file to UTF-8",
                           static_cast<uint8_t>(line[*offset])),
               "the line");
      } else {
        kept_lines_ += line;
      }
      text.remove_prefix(line.size());
    }
    return kept_lines_;
  }

  void report(const Batch::Entry& entry, int64_t line, std::string_view cause,
              std::string_view skipped) {
    const std::string message = fmt::format("{}:{}: {}", entry.file->string(), line, cause);
    if (!skip_damaged_) throw InputError("{}, or pass --skip-damaged to skip {}", message, skipped);
    batch_.damage.push_back(fmt::format("{} (skipped {})", message, skipped));
  }

  bool skip_damaged_;
  JsonTextReader json_;
  DocumentWorker& worker_;
  Batch& batch_;
  std::string kept_lines_;
};

// What the threads share.
class DocumentPipeline {
 public:
  DocumentPipeline(const InputFiles& inputs, const ReadOptions& options, const FindCut& find_cut,
                   const std::string& label)
      : options_(options), reader_(inputs, options, find_cut), progress_(label, inputs.bytes) {}

  void run(DocumentWorker& worker) {
    Batch batch;
    BatchParser parser(options_, worker, batch);
    while (read(batch)) {
      try {
        parser.parse();
      } catch (...) {
        batch.failure = std::current_exception();
      }
      if (!deliver_in_turn(batch, worker)) return;
    }
  }

  // Once every thread has ended.
  ReadCounts result() const {
    if (failure_) std::rethrow_exception(failure_);
    if (options_.separator && !reader_.found_separator()) {
      note(fmt::format("no plain-text file has the separator line \"{}\"", *options_.separator));
    }
    return counts_;
  }

 private:
  bool read(Batch& batch) {
    const std::lock_guard lock(reading_);
    return reader_.read(batch);
  }

  // False once the run has failed.
  bool deliver_in_turn(const Batch& batch, DocumentWorker& worker) {
    std::unique_lock lock(delivering_);
    turn_.wait(lock, [&] { return delivered_ == batch.number || failure_; });
    if (failure_) return false;
    try {
      if (batch.failure) std::rethrow_exception(batch.failure);
      worker.deliver();
      count(batch);
    } catch (...) {
      failure_ = std::current_exception();
    }
    ++delivered_;
    turn_.notify_all();
    return !failure_;
  }

  void count(const Batch& batch) {
    for (const Batch::Entry& entry : batch.entries) {
      counts_.text_bytes += entry.text_bytes;
      document_bytes_ += entry.text_bytes;
      if (entry.kind != Record::Kind::json && entry.kind != Record::Kind::text_end) continue;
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

  const ReadOptions& options_;
  std::mutex reading_;
  BatchReader reader_;

  std::mutex delivering_;  // guards the rest
  std::condition_variable turn_;
  int64_t delivered_ = 0;
  std::exception_ptr failure_;
  ReadCounts counts_;
  int64_t document_bytes_ = 0;  // of the open document
  ProgressBar progress_;
};

}  // namespace

ReadCounts read_documents(const InputFiles& inputs, const ReadOptions& options,
                          const FindCut& find_cut, std::span<DocumentWorker* const> workers,
                          const std::string& label) {
  ensure(!workers.empty(), "there is a worker");
  DocumentPipeline pipeline(inputs, options, find_cut, label);
  {
    std::vector<std::jthread> threads;
    for (DocumentWorker* worker : workers.subspan(1)) {
      threads.emplace_back([&pipeline, worker] { pipeline.run(*worker); });
    }
    pipeline.run(*workers[0]);
  }
  return pipeline.result();
}

}  // namespace triax::corpus
