// Splits a group's files into records on one thread, and parses those into documents on many. It
// adds web pages and WARC files to what a RecordReader reads.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "corpus/curate/inputs.h"
#include "corpus/curate/stage_stats.h"
#include "corpus/records/text_field.h"
#include "corpus/web/warc.h"

namespace triax::corpus::curate {

struct InputRecord {
  enum class Kind : uint8_t { json, row, text, html, warc, damage };

  Kind kind = Kind::damage;
  const InputFile* file = nullptr;
  std::string position;  // a line, or a WARC file's "byte 1234"
  std::string bytes;     // the cause, for damage; JSON has json_padding after it
  Value row;
  int64_t size = 0;  // for filling a batch; the output is divided by it
  WarcRecord warc;   // without its block, which is `bytes`

  std::string place() const;  // for messages
};

class SegmentJoiner;

class InputReader {
 public:
  InputReader(const InputGroup& group, const Source& source);
  ~InputReader();

  std::optional<InputRecord> next();

  int64_t stored_bytes_read() const;

 private:
  std::optional<InputRecord> open(const InputFile& file);  // gives the record of an HTML file
  std::optional<InputRecord> next_of_text();
  std::optional<InputRecord> next_of_warc();
  std::optional<InputRecord> next_left_waiting();

  const InputGroup& group_;
  const Source& source_;
  size_t opened_ = 0;  // files
  int64_t finished_bytes_ = 0;
  std::unique_ptr<RecordReader> text_;
  std::optional<WarcReader> warc_;
  std::unique_ptr<SegmentJoiner> joiner_;
  bool has_met_capture_ = false;  // before one, a segment may go on a record of the group before
  size_t later_files_read_ = 0;
};

// Whether a page that nothing names as HTML starts as one.
bool starts_as_html(std::string_view bytes);

// Fills the document, whose id is always set, and gives the reason to drop it, if there is one.
// Throws DamageError, after moving the record's position to the damage if it can.
std::optional<Reason> parse_document(InputRecord& record, TextField& field, Document& document);

// Sets the document's id, if the JSON object has one, and copies its other members as they were
// written. If the text is elsewhere, a member "text" is renamed "original_text".
void take_members(std::string_view json, std::string_view text_field, Document& document);

}  // namespace triax::corpus::curate
