// Parts: the files in which a source's documents wait between passes. A part is the unit that is
// assigned to a rank, that is resumed, and that becomes one file of the output.
//
//   STEM.docs   for each document, three 32-bit sizes and then its id, fields and text
//   STEM.index  each document's offset
//   STEM.keys   the MinHasher's keys, in blocks of documents, each block one key after another
//   STEM.json   the Summary, written last
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/arithmetic.h"
#include "base/parallel_map.h"
#include "corpus/curate/stage_stats.h"
#include "corpus/curate/work_file.h"

namespace triax::corpus::curate {

Path part_file(const Path& stem, std::string_view ending);

// Documents that follow each other in a part, as one batch makes them.
struct PartBlock {
  std::string bytes;
  std::vector<int64_t> offsets;
  std::vector<uint64_t> keys;  // one document's after another
  Summary summary;

  void add(const Document& document);
};

class PartWriter {
 public:
  PartWriter(const Path& stem, int64_t keys_per_document);

  void append(const PartBlock& block);
  int64_t bytes() const { return documents_.size(); }
  Summary& summary() { return summary_; }
  void commit();

 private:
  void write_keys();

  Path stem_;
  int64_t keys_per_document_;
  FileWriter documents_;
  FileWriter index_;
  FileWriter keys_;
  std::vector<uint64_t> held_keys_;
  Summary summary_;
};

struct Part {
  size_t source = 0;
  std::string name;
  Range documents;  // numbered through all parts, so a better source has lower numbers
  int64_t text_bytes = 0;
  int64_t largest = 0;  // document, in bytes
};

// The parts of one folder, in the input's order.
struct Parts {
  Path folder;
  std::vector<Part> list;

  Path stem(const Part& part) const { return folder / part.name; }
  int64_t documents() const { return list.empty() ? 0 : list.back().documents.end; }
  const Part& part_of(int64_t document) const;
  std::vector<int64_t> weights() const;

  // Gives `take` each document's number and its key number `column`.
  void read_keys(const Part& part, int64_t keys_per_document, int64_t column,
                 const std::function<void(int64_t, uint64_t)>& take) const;

  // For sending the list to other ranks.
  static std::string encode(size_t source, const std::string& name, const Summary& summary);
  static Parts decode(Path folder, const std::string& encoded);
};

struct DocumentBatch : StreamBatch {
  Range numbers;
  std::vector<Document> documents;
};

class PartReader {
 public:
  PartReader(const Parts& parts, const Part& part);

  // Fills an empty batch with the next documents, about `bytes` of them. False at the end.
  bool read(int64_t bytes, DocumentBatch& batch);

  Document at(int64_t number) const;
  std::string id_at(int64_t number) const;

 private:
  WorkFile documents_;
  WorkFile index_;
  int64_t first_;  // these two are numbers of documents
  int64_t next_;
  int64_t offset_ = 0;
};

// Reads documents by their numbers, for one thread.
class Fetcher {
 public:
  explicit Fetcher(const Parts& parts) : parts_(parts) {}

  Document document(int64_t number) { return open(number).at(number); }
  std::string id(int64_t number) { return open(number).id_at(number); }

 private:
  const PartReader& open(int64_t number);  // of the part that has it

  const Parts& parts_;
  const Part* part_ = nullptr;
  std::optional<PartReader> reader_;
};

}  // namespace triax::corpus::curate
