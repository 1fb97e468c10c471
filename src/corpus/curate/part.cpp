#include "corpus/curate/part.h"

#include <algorithm>
#include <cstring>
#include <sstream>

#include "base/error.h"

namespace triax::corpus::curate {
namespace {

constexpr int64_t documents_per_key_block = 2048;

struct DocumentHeader {
  uint32_t id;
  uint32_t fields;
  uint32_t text;

  int64_t total() const { return int64_t{sizeof(DocumentHeader)} + id + fields + text; }
};

DocumentHeader header_of(std::string_view bytes) {
  DocumentHeader header{};
  std::memcpy(&header, bytes.data(), sizeof header);
  return header;
}

DocumentHeader read_header(const WorkFile& file, int64_t offset) {
  DocumentHeader header{};
  file.read(offset, sizeof header, &header);
  return header;
}

Document decode_document(std::string_view bytes) {
  const DocumentHeader header = header_of(bytes);
  bytes.remove_prefix(sizeof header);
  return {std::string(bytes.substr(0, header.id)),
          std::string(bytes.substr(header.id, header.fields)),
          std::string(bytes.substr(header.id + header.fields, header.text))};
}

std::string read_string(const WorkFile& file, int64_t offset, int64_t count) {
  std::string bytes(std::min(count, file.size()), '\0');
  file.read(offset, std::ssize(bytes), bytes.data());
  return bytes;
}

}  // namespace

Path part_file(const Path& stem, std::string_view ending) { return Path(stem) += ending; }

void PartBlock::add(const Document& document) {
  const auto size_of = [](const std::string& text) { return static_cast<uint32_t>(text.size()); };
  const DocumentHeader header{size_of(document.id), size_of(document.fields),
                              size_of(document.text)};
  offsets.push_back(std::ssize(bytes));
  bytes += bytes_of(std::span(&header, 1));
  bytes.append(document.id).append(document.fields).append(document.text);
  summary.count(document);
}

PartWriter::PartWriter(const Path& stem, int64_t keys_per_document)
    : stem_(stem),
      keys_per_document_(keys_per_document),
      documents_(part_file(stem, ".docs")),
      index_(part_file(stem, ".index")),
      keys_(part_file(stem, ".keys")) {}

void PartWriter::append(const PartBlock& block) {
  ensure(block.keys.size() == block.offsets.size() * keys_per_document_, "documents have keys");
  for (const int64_t offset : block.offsets) index_.write_record(documents_.size() + offset);
  documents_.write(block.bytes);
  for (const uint64_t key : block.keys) {
    held_keys_.push_back(key);
    if (held_keys_.size() == documents_per_key_block * keys_per_document_) write_keys();
  }
  summary_.add(block.summary);
}

// A band's keys lie together, so that sorting one band reads little of the others.
void PartWriter::write_keys() {
  std::vector<uint64_t> column;
  for (int64_t first = 0; first < keys_per_document_; ++first) {
    column.clear();
    for (size_t i = first; i < held_keys_.size(); i += keys_per_document_) {
      column.push_back(held_keys_[i]);
    }
    keys_.write(bytes_of<uint64_t>(column));
  }
  held_keys_.clear();
}

void PartWriter::commit() {
  write_keys();
  documents_.commit();
  index_.commit();
  keys_.commit_unless_empty();
  save_summary(summary_, part_file(stem_, ".json"));
}

PartReader::PartReader(const Parts& parts, const Part& part)
    : documents_(part_file(parts.stem(part), ".docs")),
      index_(part_file(parts.stem(part), ".index")),
      first_(part.documents.begin),
      next_(first_) {}

bool PartReader::read(int64_t bytes, DocumentBatch& batch) {
  if (offset_ == documents_.size()) return false;
  const int64_t size = std::max(std::min(bytes, documents_.size() - offset_),
                                read_header(documents_, offset_).total());
  const std::string block = read_string(documents_, offset_, size);
  std::string_view rest = block;
  while (rest.size() >= sizeof(DocumentHeader) && header_of(rest).total() <= std::ssize(rest)) {
    batch.progress += std::ssize(batch.documents.emplace_back(decode_document(rest)).text);
    rest.remove_prefix(header_of(rest).total());
  }
  batch.bytes = std::ssize(block) - std::ssize(rest);
  ensure(batch.bytes > 0, "a part holds whole documents");
  offset_ += batch.bytes;
  batch.numbers = {next_, next_ + std::ssize(batch.documents)};
  next_ = batch.numbers.end;
  return true;
}

Document PartReader::at(int64_t number) const {
  const auto offset = index_.at<int64_t>(number - first_);
  return decode_document(read_string(documents_, offset, read_header(documents_, offset).total()));
}

std::string PartReader::id_at(int64_t number) const {
  const auto offset = index_.at<int64_t>(number - first_);
  return read_string(documents_, offset + int64_t{sizeof(DocumentHeader)},
                     read_header(documents_, offset).id);
}

const Part& Parts::part_of(int64_t document) const {
  return *std::ranges::partition_point(
      list, [&](const Part& part) { return part.documents.end <= document; });
}

std::vector<int64_t> Parts::weights() const {
  std::vector<int64_t> bytes;
  bytes.reserve(list.size());
  for (const Part& part : list) bytes.push_back(part.text_bytes);
  return bytes;
}

void Parts::read_keys(const Part& part, int64_t keys_per_document, int64_t column,
                      const std::function<void(int64_t, uint64_t)>& take) const {
  if (part.documents.empty()) return;
  const WorkFile file(part_file(stem(part), ".keys"));
  std::vector<uint64_t> keys(documents_per_key_block);
  constexpr int64_t key_bytes = sizeof(uint64_t);
  for (int64_t done = 0; done < part.documents.size(); done += documents_per_key_block) {
    const int64_t count = std::min(documents_per_key_block, part.documents.size() - done);
    const int64_t block = done * keys_per_document * key_bytes;
    file.read(block + column * count * key_bytes, count * key_bytes, keys.data());
    for (int64_t i = 0; i < count; ++i) take(part.documents.begin + done + i, keys[i]);
  }
}

std::string Parts::encode(size_t source, const std::string& name, const Summary& summary) {
  return fmt::format("{} {} {} {} {}\n", source, name, summary.documents, summary.text_bytes,
                     summary.largest);
}

Parts Parts::decode(Path folder, const std::string& encoded) {
  Parts parts{.folder = std::move(folder)};
  std::istringstream words(encoded);
  Part part;
  int64_t documents = 0;
  while (words >> part.source >> part.name >> documents >> part.text_bytes >> part.largest) {
    part.documents = {parts.documents(), parts.documents() + documents};
    parts.list.push_back(part);
  }
  return parts;
}

const PartReader& Fetcher::open(int64_t number) {
  if (part_ == nullptr || !part_->documents.contains(number)) {
    part_ = &parts_.part_of(number);
    reader_.emplace(parts_, *part_);
  }
  return *reader_;
}

}  // namespace triax::corpus::curate
