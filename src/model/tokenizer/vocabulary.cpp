#include "model/tokenizer/vocabulary.h"

#include <array>
#include <bit>

#include "base/error.h"
#include "base/hash.h"

namespace triax::model {
namespace {

// Printable Latin-1 bytes stand for themselves, and the other 68 take the codes from 256 on.
struct ByteAlphabet {
  std::array<int16_t, 256> code_of_byte{};
  std::array<int16_t, 256 + 68> byte_of_code{};  // -1 where the code is not in the alphabet
};

constexpr ByteAlphabet byte_alphabet = [] {
  ByteAlphabet alphabet;
  alphabet.byte_of_code.fill(-1);
  int16_t next_code = 256;
  for (int16_t byte = 0; byte < 256; ++byte) {
    const bool printable = (byte > 0x20 && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
    const int16_t code = printable ? byte : next_code++;
    alphabet.code_of_byte[byte] = code;
    alphabet.byte_of_code[code] = byte;
  }
  return alphabet;
}();

constexpr uint32_t slot_id_mask = std::bit_ceil(uint32_t{max_vocab_size + 1}) - 1;

constexpr uint32_t slot_tag(uint64_t hash) { return hash >> 32 & ~slot_id_mask; }

}  // namespace

std::string spell_byte(uint8_t byte) {
  const int code = byte_alphabet.code_of_byte[byte];
  if (code < 0x80) return {static_cast<char>(code)};
  return {static_cast<char>(0xc0 | code >> 6), static_cast<char>(0x80 | (code & 0x3f))};
}

std::string spell_bytes(std::string_view bytes) {
  std::string spelling;
  for (const char byte : bytes) spelling += spell_byte(byte);
  return spelling;
}

void append_spelled_bytes(std::string_view spelling, std::string& bytes) {
  const size_t start = bytes.size();
  for (size_t i = 0; i < spelling.size(); ++i) {
    size_t code = static_cast<uint8_t>(spelling[i]);
    // The lead of a longer character gives a code beyond the alphabet here.
    if (code >= 0x80 && i + 1 < spelling.size()) code = (code & 0x3f) << 6 | (spelling[++i] & 0x3f);
    if (code >= byte_alphabet.byte_of_code.size() || byte_alphabet.byte_of_code[code] < 0) {
      bytes.resize(start);
      bytes += spelling;
      return;
    }
    bytes += static_cast<char>(byte_alphabet.byte_of_code[code]);
  }
}

Vocabulary::Vocabulary(size_t count) : slots_(std::bit_ceil(2 * count + 1)) {
  places_.reserve(count);
}

bool Vocabulary::add(int32_t id, std::string_view spelling) {
  ensure(2 * count_ + 1 < slots_.size(), "the vocabulary has room");
  const uint64_t hash = hash_bytes(spelling);
  uint32_t& slot = slots_[slot_of(spelling, hash)];
  if (slot != 0 || !this->spelling(id).empty()) return false;
  if (id >= end_id()) places_.resize(id + 1);
  places_[id] = {static_cast<uint32_t>(spellings_.size()), static_cast<uint32_t>(spelling.size())};
  spellings_ += spelling;
  slot = slot_tag(hash) | (id + 1);
  ++count_;
  return true;
}

std::optional<int32_t> Vocabulary::find(std::string_view spelling) const {
  const uint32_t slot = slots_[slot_of(spelling, hash_bytes(spelling))];
  if (slot == 0) return std::nullopt;
  return (slot & slot_id_mask) - 1;
}

std::string_view Vocabulary::spelling(int32_t id) const {
  if (id >= end_id()) return {};
  return {spellings_.data() + places_[id].offset, places_[id].size};
}

size_t Vocabulary::slot_of(std::string_view spelling, uint64_t hash) const {
  const size_t mask = slots_.size() - 1;
  size_t slot = hash & mask;
  for (; slots_[slot] != 0; slot = (slot + 1) & mask) {
    const uint32_t id_after = slots_[slot] ^ slot_tag(hash);
    if (id_after <= slot_id_mask && this->spelling(id_after - 1) == spelling) break;
  }
  return slot;
}

}  // namespace triax::model
