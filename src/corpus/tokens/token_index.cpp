#include "corpus/tokens/token_index.h"

#include <bit>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "base/format.h"

namespace triax::corpus {
namespace {

static_assert(std::endian::native == std::endian::little, "token files are little-endian");

constexpr std::string_view index_magic{"MMIDIDX\0\0", 9};
constexpr uint64_t index_version = 1;
constexpr int64_t largest_offset = int64_t{1} << 56;  // beyond any mapping; sums cannot overflow

template <typename T>
T load_entry(std::string_view bytes, int64_t offset) {
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

template <typename T>
void store_entry(std::string& bytes, T value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

}  // namespace

int64_t size_of(TokenType type) {
  switch (type) {
    case TokenType::uint8:
    case TokenType::int8:
      return 1;
    case TokenType::int16:
    case TokenType::uint16:
      return 2;
    case TokenType::int32:
      return 4;
    case TokenType::int64:
      return 8;
  }
  return 0;  // not a code for token ids
}

void refuse_damaged(const std::string& file, const std::string& cause) {
  throw InputError("{}: is damaged: {}; copy it again, or tokenize its text again", file, cause);
}

std::string TokenIndex::header(TokenType type, int64_t sequences, int64_t documents) {
  std::string bytes(index_magic);
  store_entry(bytes, index_version);
  store_entry(bytes, type);
  store_entry(bytes, sequences);
  store_entry(bytes, documents + 1);
  return bytes;
}

TokenIndex::TokenIndex(std::string_view bytes, std::string name)
    : bytes_(bytes), name_(std::move(name)) {
  read_header();
  if (sequences_ > 0) {
    if (sequence_start(0) != 0) damaged("the first sequence does not start at byte 0");
    tokens_ = sequence_end(sequences_ - 1);
  }
  // GPT-NeoX's merge leaves out the marks.
  documents_ = marked_documents_ + sequences_ - first_sequence(marked_documents_);
  if (first_sequence(0) != 0) {
    damaged(fmt::format("its documents do not cover its {} sequences", format_count(sequences_)));
  }
}

void TokenIndex::read_header() {
  const auto size = std::ssize(bytes_);
  if (!index_magic.starts_with(bytes_.substr(0, index_magic.size()))) {
    throw InputError(
        "{}: is not a token index, since it does not start with MMIDIDX; make one with "
        "`triax tokenize`",
        name_);
  }
  if (size < header_size) damaged(fmt::format("it is cut after {} bytes, in its header", size));
  if (const auto version = load_entry<uint64_t>(bytes_, 9); version != index_version) {
    damaged(fmt::format("its version is {}, and only {} exists", version, index_version));
  }
  type_ = load_entry<TokenType>(bytes_, 17);
  if (size_of(type_) == 0) {
    damaged(fmt::format("its type code {} is not that of an integer", static_cast<int>(type_)));
  }
  const auto sequences = load_entry<uint64_t>(bytes_, 18);
  const auto marks = load_entry<uint64_t>(bytes_, 26);
  if (sequences > bytes_.size() || marks > bytes_.size() || marks == 0 ||
      header_size + 12 * sequences + 8 * marks != bytes_.size()) {
    damaged(fmt::format("its {} bytes do not fit the {} sequences and {} documents of its header",
                        format_count(size), sequences, static_cast<int64_t>(marks - 1)));
  }
  sequences_ = static_cast<int64_t>(sequences);
  marked_documents_ = static_cast<int64_t>(marks) - 1;
}

int64_t TokenIndex::sequence_start(int64_t sequence) const {
  const auto offset = load_entry<int64_t>(bytes_, header_size + 4 * sequences_ + 8 * sequence);
  const int shift = std::countr_zero(static_cast<uint64_t>(size_of(type_)));
  if (offset < 0 || offset > largest_offset || (offset >> shift << shift) != offset) {
    damaged(fmt::format("sequence {} has the impossible offset {}", sequence, offset));
  }
  return offset >> shift;
}

int64_t TokenIndex::sequence_end(int64_t sequence) const {
  const auto length = load_entry<int32_t>(bytes_, header_size + 4 * sequence);
  if (length < 0) damaged(fmt::format("sequence {} has the length {}", sequence, length));
  return sequence_start(sequence) + length;
}

void TokenIndex::check_sequence(int64_t sequence) const {
  const int64_t end = sequence_end(sequence);
  if (sequence + 1 < sequences_ && end != sequence_start(sequence + 1)) {
    damaged(fmt::format("the length of sequence {} disagrees with the offsets", sequence));
  }
  if (end > tokens_) damaged(fmt::format("sequence {} ends after the last one", sequence));
}

int64_t TokenIndex::first_sequence(int64_t document) const {
  if (document > marked_documents_) return sequences_ - (documents_ - document);
  const auto sequence = load_entry<int64_t>(bytes_, header_size + 12 * sequences_ + 8 * document);
  if (sequence < 0 || sequence > sequences_) {
    damaged(fmt::format("document {} starts at sequence {} of {}", document, sequence, sequences_));
  }
  return sequence;
}

int64_t TokenIndex::document_start(int64_t document) const {
  ensure(document >= 0 && document <= documents_, "a document is in its index");
  const int64_t sequence = first_sequence(document);
  if (sequence == sequences_) return tokens_;
  check_sequence(sequence);
  return sequence_start(sequence);
}

Range TokenIndex::document(int64_t document) const {
  const Range places{document_start(document), document_start(document + 1)};
  if (places.size() < 0) damaged(fmt::format("document {} ends before it starts", document));
  return places;
}

void TokenIndex::check_sequences(Range sequences) const {
  for (int64_t i = sequences.begin; i < sequences.end; ++i) check_sequence(i);
}

void TokenIndex::check_documents(Range documents) const {
  for (int64_t i = documents.begin; i < documents.end; ++i) {
    if (first_sequence(i) > first_sequence(i + 1)) {
      damaged(fmt::format("document {} ends before it starts", i));
    }
  }
}

void TokenIndex::damaged(const std::string& cause) const { refuse_damaged(name_, cause); }

}  // namespace triax::corpus
