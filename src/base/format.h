// Numbers and lists as people read them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace triax {

std::string format_count(int64_t count);      // 1,053,999
std::string format_bytes(int64_t bytes);      // 1.5 GiB
std::string format_duration(double seconds);  // 42s, 3m05s, 2h10m, 3d04h

// " 25%  3m00s left", when that share of a job took `seconds`.
std::string format_progress(double share, double seconds);

// "a", "a or b", "a, b or c", with `conjunction` in the place of "or".
std::string format_list(const std::vector<std::string>& items, const std::string& conjunction);

}  // namespace triax
