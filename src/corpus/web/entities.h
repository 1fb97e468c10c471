// HTML's character references: &amp;, &#233; and &#xe9;.
#pragma once

#include <string>
#include <string_view>

namespace triax::corpus {

// `text` with its references replaced, as a browser does: `text` itself, or a view of `storage`.
std::string_view decode_entities(std::string_view text, std::string& storage);

}  // namespace triax::corpus
