// Connected components by union-find, over more items than fit in memory.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "corpus/curate/work_file.h"

namespace triax::corpus::curate {

class Components {
 public:
  // Items are 0 to count - 1. Past `memory` bytes, pages go to a scratch file in `folder`.
  Components(int64_t count, Path folder, int64_t memory);

  void join(int64_t a, int64_t b);
  int64_t first_of(int64_t item);  // the least item of its component

 private:
  static constexpr int64_t page_items = 512;

  // Each item's distance back to its parent, so that zeros stand for items that are alone.
  struct Page {
    int64_t number = -1;
    bool is_changed = false;
    std::array<int64_t, page_items> distances{};
  };

  Page& page_of(int64_t item);
  int64_t parent(int64_t item) { return item - page_of(item).distances[item % page_items]; }
  void set_parent(int64_t item, int64_t parent);

  Path folder_;
  std::vector<std::unique_ptr<Page>> slots_;  // a page's slot is its number modulo their count
  std::optional<WorkFile> file_;
};

}  // namespace triax::corpus::curate
