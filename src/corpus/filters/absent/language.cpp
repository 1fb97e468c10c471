// For a build without CLD2, where a recipe that needs it is refused before these could be called.
#include "corpus/filters/language.h"

#include "base/error.h"

namespace triax::corpus {

bool has_cld2() { return false; }

std::string_view detect_language(std::string_view) { throw Error("triax was built without CLD2"); }

bool is_language_code(std::string_view) { return false; }

}  // namespace triax::corpus
