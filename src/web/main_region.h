// Finds the part of a page's tree that holds its main text.
#pragma once

#include <vector>

#include "web/page.h"

namespace triax {

struct MainRegion {
  std::vector<bool> holds;    // by element: whether its own text belongs
  bool is_link_list = false;  // links are the content, as in an index
};

MainRegion find_main_region(const Page& page);

}  // namespace triax
