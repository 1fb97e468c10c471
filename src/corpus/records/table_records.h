// Reads a table row by row, each as the JSON object that a JSON Lines file would have for it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "base/files.h"
#include "base/plugin.h"

namespace triax::corpus {

struct TableRecord {
  enum class Kind : uint8_t {
    row,
    bad_row,  // the text is the cause
    damage,   // the same, and nothing more can be read
  };

  Kind kind = Kind::row;
  int64_t line = 0;  // or in a file without lines, the row; from 1
  std::string text;
};

class TableRecords {
 public:
  virtual ~TableRecords() = default;

  // False after the last row, and after damage.
  virtual bool next(TableRecord& record) = 0;
  virtual int64_t stored_bytes_read() const = 0;
};

class ArrowPlugin : public Plugin {
 public:
  virtual std::unique_ptr<TableRecords> open(const Path& file) const = 0;
};

const Loaded<ArrowPlugin>& arrow_plugin();

// Parquet or Arrow, by its name or its first bytes.
bool is_columnar_file(const Path& file);

// Throws InputError if triax was built without Apache Arrow.
std::unique_ptr<TableRecords> open_columnar(const Path& file);

// CSV or TSV with a header. Every value is a string.
std::unique_ptr<TableRecords> open_delimited(const Path& file);

}  // namespace triax::corpus
