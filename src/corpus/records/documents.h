// Streams the documents of many files through workers, one for each thread of a ParallelMap.
// Memory is one batch a thread, and the batches do not depend on the number of threads.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "corpus/records/input_files.h"
#include "corpus/records/record_reader.h"

namespace triax::corpus {

struct ReadOptions {
  std::string text_field = "text";       // of JSON records
  std::optional<std::string> separator;  // the line between plain-text documents
  bool skip_damaged = false;             // report and count damage, instead of stopping at it
  bool conversations = false;            // workers get each record whole, as a JSON object
};

// Where a text lies in its document.
struct TextPart {
  bool continues = false;  // an earlier part
  bool ends_document = true;
};

// The work of one thread.
class DocumentWorker {
 public:
  virtual ~DocumentWorker() = default;

  // Takes a document in valid UTF-8, or the next part of a long one, whose other parts may go to
  // other workers. An InputError counts as damage at that place, and must leave no trace.
  virtual void add(std::string_view text, TextPart part) = 0;

  // Throws InputError if `add` would refuse this line of plain text, so that damage gets its line.
  virtual void check_line(std::string_view /*line*/) {}

  // Ends a batch. It is called for one worker at a time, in the input's order.
  virtual void deliver() = 0;
};

struct ReadCounts {
  int64_t documents = 0;  // that have text
  int64_t empty = 0;      // documents without any
  int64_t damaged = 0;    // skipped records, lines and ends of files
  int64_t text_bytes = 0;
};

// Runs a thread for each worker, under a progress bar with this label. The failure that comes first
// in the input is thrown; damage is an InputError with its file and line.
ReadCounts read_documents(const InputFiles& inputs, const ReadOptions& options,
                          const FindCut& find_cut, std::span<DocumentWorker* const> workers,
                          const std::string& label);

}  // namespace triax::corpus
