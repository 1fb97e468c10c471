// Text inside JSON that is written without a library.
#pragma once

#include <string>
#include <string_view>

namespace triax {

// Valid UTF-8 as a JSON string, quotes included.
std::string json_string(std::string_view text);
void append_json_string(std::string_view text, std::string& json);

}  // namespace triax
