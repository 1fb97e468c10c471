// Strings for JSON that is pieced together around members which must stay as they were written.
#pragma once

#include <string>
#include <string_view>

namespace triax {

// Valid UTF-8 as a JSON string, quotes included.
std::string json_string(std::string_view text);
void append_json_string(std::string_view text, std::string& json);
size_t json_string_size(std::string_view text);

}  // namespace triax
