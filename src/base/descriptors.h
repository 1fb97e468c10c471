// Writing to a file descriptor through interruptions and short writes.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace triax {

// Writes at `offset`, or else where the descriptor stands. After a failure, errno has the cause.
[[nodiscard]] bool write_all(int descriptor, std::string_view bytes,
                             std::optional<int64_t> offset = {});

}  // namespace triax
