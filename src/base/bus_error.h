// Reading a mapped file that has been cut short, or whose disk fails, raises SIGBUS. For a watched
// mapping, the process then ends with a message that names the file, and with status 2.
#pragma once

#include <string>
#include <string_view>

namespace triax {

void watch_mapping(std::string_view bytes, const std::string& file);
void forget_mapping(std::string_view bytes);

}  // namespace triax
