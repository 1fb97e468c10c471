// Content hashes (XXH3, 64 bits) for checksums and for telling tokenizers apart.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

struct XXH3_state_s;

namespace triax {

uint64_t hash_bytes(std::string_view bytes);

// The same hash as 16 hexadecimal digits, the form that files store.
std::string hash_text(std::string_view bytes);

// The hash_text of bytes that come in pieces.
class RunningHash {
 public:
  RunningHash();

  void add(std::string_view bytes);
  std::string text() const;

 private:
  std::unique_ptr<XXH3_state_s, void (*)(XXH3_state_s*)> state_;
};

}  // namespace triax
