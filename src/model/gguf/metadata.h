// The keys and values at the start of a GGUF file.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "model/hf/family.h"

namespace triax::model {

// Little-endian numbers, and strings with their lengths first.
template <typename T>
void append_gguf(const T& value, std::string& bytes) {
  if constexpr (std::is_arithmetic_v<T>) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
  } else {
    append_gguf<uint64_t>(std::string_view(value).size(), bytes);
    bytes += std::string_view(value);
  }
}

struct GgufMetadata {
  template <typename T>
  static constexpr uint32_t type_code = std::is_same_v<T, uint32_t>  ? 4
                                        : std::is_same_v<T, int32_t> ? 5
                                        : std::is_same_v<T, float>   ? 6
                                        : std::is_same_v<T, bool>    ? 7
                                                                     : 8;

  void size(const std::string& key, int64_t value) { add(key, static_cast<uint32_t>(value)); }
  void number(const std::string& key, double value) { add(key, static_cast<float>(value)); }
  void flag(const std::string& key, bool value) { add(key, value); }
  void text(const std::string& key, std::string_view value) { add(key, value); }

  template <typename T>
  void list(const std::string& key, const std::vector<T>& items) {
    constexpr uint32_t array_code = 9;
    ++count;
    append_gguf(key, bytes);
    for (const uint32_t code : {array_code, type_code<T>}) append_gguf(code, bytes);
    append_gguf<uint64_t>(items.size(), bytes);
    for (const T& item : items) append_gguf(item, bytes);
  }

  uint64_t count = 0;
  std::string bytes;

 private:
  template <typename T>
  void add(const std::string& key, T value) {
    ++count;
    append_gguf(key, bytes);
    append_gguf(type_code<T>, bytes);
    append_gguf(value, bytes);
  }
};

// A model as llama.cpp knows it.
struct GgufModel {
  std::vector<HfTensor> tensors;
  bool interleaves_pairs = false;  // the rows of queries and keys that turn together are neighbours
  std::vector<std::pair<std::string, std::vector<float>>> tables;  // of rotary factors
};

// Both throw InputError, with the setting at fault, if llama.cpp would compute something else.
GgufModel describe_for_gguf(ModelConfig model, GgufMetadata& metadata);
void describe_tokenizer(const StoredModel& model, GgufMetadata& metadata);

}  // namespace triax::model
