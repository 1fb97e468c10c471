// A tokenizer's tokens, spelled as its files spell them. In byte-level BPE each byte stands as a
// printable character, so that a space is "Ġ".
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace triax::model {

// Two ids and the rank of their merge share 64 bits.
constexpr int32_t max_vocab_size = 2'000'000;
constexpr int32_t max_merges = 4'000'000;

std::string spell_byte(uint8_t byte);
std::string spell_bytes(std::string_view bytes);

// Appends the bytes that `spelling` stands for. A token with a character from outside the byte
// alphabet stands for its own UTF-8.
void append_spelled_bytes(std::string_view spelling, std::string& bytes);

class Vocabulary {
 public:
  // Reserves `count` tokens, which is then the most that can be added.
  explicit Vocabulary(size_t count = 0);

  // False if the id or the spelling, which is not empty, is taken.
  bool add(int32_t id, std::string_view spelling);

  std::optional<int32_t> find(std::string_view spelling) const;
  std::string_view spelling(int32_t id) const;  // empty if the id is unused
  int32_t count() const { return count_; }
  int32_t end_id() const { return static_cast<int32_t>(places_.size()); }  // the largest id + 1

 private:
  struct Place {
    uint32_t offset = 0;
    uint32_t size = 0;
  };

  size_t slot_of(std::string_view spelling, uint64_t hash) const;

  std::string spellings_;
  std::vector<Place> places_;    // in spellings_, by id
  std::vector<uint32_t> slots_;  // a hash table of some bits of the hash and id + 1; 0 where free
  int32_t count_ = 0;
};

}  // namespace triax::model
