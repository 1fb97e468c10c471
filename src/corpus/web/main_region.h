// Finds the part of a page's tree that holds its main text.
#pragma once

#include <cstdint>
#include <vector>

#include "corpus/web/page.h"

namespace triax::corpus {

enum class Keep : uint8_t {
  nothing,
  prose,       // all but lines of links
  everything,  // links are content here, as in an index
};

// What is kept of each element's own text.
using MainRegion = std::vector<Keep>;

MainRegion find_main_region(const Page& page);

}  // namespace triax::corpus
