// Finds by rules the part of a page's tree that has the main text.
#pragma once

#include <cstdint>
#include <vector>

#include "corpus/web/page.h"

namespace triax::corpus {

enum class Keep : uint8_t {
  everything,  // links are content here, as in an index
  prose,       // all but lines of links
  nothing,
};

// The verdict on an element's own text.
struct Verdict {
  Keep keep = Keep::nothing;
  bool is_beside_article = false;  // on a page that marks one, with its headline
  uint32_t aside = 0;  // the innermost element around it that is set aside as boilerplate, or 0
};

using MainRegion = std::vector<Verdict>;  // by element

MainRegion find_main_region(const Page& page);

}  // namespace triax::corpus
