// Reads the records of a file, for corpora, tasks and studies alike. A RecordReader only finds
// where they begin and end, which is the part that cannot run in parallel. Parsing is left to
// read_records, or to a TextField on a worker thread.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/files.h"
#include "corpus/records/member_reader.h"
#include "corpus/records/value.h"

namespace triax::corpus {

constexpr int64_t max_record_bytes = int64_t{256} << 20;

struct Location {
  std::string file;
  int64_t line = 0;  // or in a file without lines, the row; from 1

  std::string text() const { return fmt::format("{}:{}", file, line); }
};

struct Record {
  Location where;
  Value fields;
};

// A record that is not yet parsed or validated.
struct RawRecord {
  enum class Kind : uint8_t {
    json,       // the text is one JSON value
    row,        // of a table
    text_part,  // of a document that goes on in the next record
    text_end,   // a whole document, or its last part
    skipped,    // a bad row or compressed member; the text is the cause
    damage,     // the text is the cause; nothing more of the file can be read
  };

  Kind kind = Kind::json;
  int64_t line = 0;       // where it starts, as in a Location
  std::string_view text;  // valid until the reader's next call
  Value row;              // its cells are text, or JSON if the column holds no strings

  bool has_fields() const { return kind == Kind::json || kind == Kind::row; }

  bool is_damaged() const { return kind == Kind::skipped || kind == Kind::damage; }

  // A row counts as its line of JSON, so that a corpus is divided alike in every format.
  int64_t size() const;
};

class RecordReader {
 public:
  virtual ~RecordReader() = default;

  virtual std::optional<RawRecord> next() = 0;  // nothing at the end, and after damage
  virtual int64_t stored_bytes_read() const = 0;
  virtual bool found_separator() const { return false; }
};

// Gives a late place at which a long document may be cut, if it finds one.
using FindCut = std::function<std::optional<size_t>(std::string_view text)>;

struct RecordOptions {
  std::optional<std::string> separator;  // a line equal to it ends a document
  FindCut find_cut;                      // without one, documents stay whole
  // The fields that will be asked for. They tell a table's header from the lines above it, and
  // which columns of bytes hold text.
  std::vector<std::string> fields = {"text"};
  Checksum checksum = Checksum::first;
};

// Chooses the format by the file's name, or else by its first bytes.
std::unique_ptr<RecordReader> open_records(const Path& file, const RecordOptions& options);

// Parses all JSON values or rows of `file`. Damage is an InputError with its place.
std::vector<Record> read_records(RecordReader& reader, const Path& file);

// Runs `action`, and puts the place before the message of any InputError.
template <typename Action>
decltype(auto) at_place(const std::string& place, const Action& action) {
  try {
    return action();
  } catch (const InputError& error) {
    throw InputError("{}: {}", place, error.what());
  }
}

}  // namespace triax::corpus
