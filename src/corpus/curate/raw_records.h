// Cuts a group's files into records. This is the only part of reading that takes one thread.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "corpus/curate/inputs.h"
#include "corpus/records/record_reader.h"
#include "corpus/web/warc.h"

namespace triax::corpus::curate {

constexpr int64_t max_page_bytes = int64_t{64} << 20;

struct RawRecord {
  enum class Kind : uint8_t { json, text, html, warc, damage };

  Kind kind = Kind::damage;
  const InputFile* file = nullptr;
  std::string position;  // a line, or a WARC file's "byte 1234"
  std::string bytes;     // the cause, for damage; JSON has json_padding after it
  WarcRecord warc;       // without its block, which is `bytes`

  std::string place() const;  // for messages
};

class RawReader {
 public:
  RawReader(const InputGroup& group, const Source& source) : group_(group), source_(source) {}

  std::optional<RawRecord> next();

  int64_t stored_bytes_read() const;

 private:
  std::optional<RawRecord> open(const InputFile& file);  // gives the record of an HTML file
  std::optional<RawRecord> next_of_text();
  std::optional<RawRecord> next_of_warc();

  const InputGroup& group_;
  const Source& source_;
  size_t opened_ = 0;  // files
  int64_t finished_bytes_ = 0;
  std::optional<RecordReader> text_;
  std::optional<WarcReader> warc_;
};

// Whether a page that nothing names as HTML starts as one.
bool starts_as_html(std::string_view bytes);

}  // namespace triax::corpus::curate
