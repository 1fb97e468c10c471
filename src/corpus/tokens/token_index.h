// Megatron's .idx format, read in place from plain bytes. Opening checks the header and the two
// ends; every other entry is checked when it is used, so a huge index opens at once.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/arithmetic.h"

namespace triax::corpus {

// The values are Megatron's codes.
enum class TokenType : uint8_t { uint8 = 1, int8 = 2, int16 = 3, int32 = 4, int64 = 5, uint16 = 8 };

int64_t size_of(TokenType type);

// Whatever is wrong with the bytes, an InputError says so and nothing outside them is read.
class TokenIndex {
 public:
  static constexpr int64_t header_size = 34;

  static std::string header(TokenType type, int64_t sequences, int64_t documents);

  // `bytes` must outlive the index and need no alignment. Messages start with `name`.
  TokenIndex(std::string_view bytes, std::string name);

  TokenType type() const { return type_; }
  int64_t sequences() const { return sequences_; }
  int64_t documents() const { return documents_; }
  int64_t tokens() const { return tokens_; }

  // The tokens before `document`, which may be documents(). A document may be empty.
  int64_t document_start(int64_t document) const;

  // The places of a document's tokens in the .bin.
  Range document(int64_t document) const;

  void check_sequences(Range sequences) const;
  void check_documents(Range documents) const;

 private:
  void read_header();
  int64_t sequence_start(int64_t sequence) const;
  int64_t sequence_end(int64_t sequence) const;
  void check_sequence(int64_t sequence) const;
  int64_t first_sequence(int64_t document) const;
  [[noreturn]] void damaged(const std::string& cause) const;

  std::string_view bytes_;
  std::string name_;
  TokenType type_ = TokenType::uint16;
  int64_t sequences_ = 0;
  int64_t documents_ = 0;
  int64_t marked_documents_ = 0;  // each sequence after these is a document
  int64_t tokens_ = 0;
};

// Throws the InputError for a token file that cannot be trusted.
[[noreturn]] void refuse_damaged(const std::string& file, const std::string& cause);

}  // namespace triax::corpus
