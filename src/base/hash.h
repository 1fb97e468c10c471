// Content hashes (XXH3, 64 bits) for checksums and for telling tokenizers apart.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace triax {

uint64_t hash_bytes(std::string_view bytes);

// The same hash as 16 hexadecimal digits, the form that files store.
std::string hash_text(std::string_view bytes);

}  // namespace triax
