// PREFIX.json as text.
#pragma once

#include <string>

#include "corpus/tokens/token_file.h"

namespace triax::corpus {

constexpr const char* token_info_format = "triax-tokens";

std::string token_info_text(const TokenFileInfo& info);

// Throws an InputError that starts with `name`.
TokenFileInfo parse_token_info(const std::string& text, const std::string& name);

}  // namespace triax::corpus
