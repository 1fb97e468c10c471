// Connected components by union-find, over more items than fit in memory.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "corpus/curate/work_file.h"

namespace triax::corpus::curate {

// Numbers that start as 0. Past `memory` bytes, pages go to a scratch file in `folder`.
class PagedArray {
 public:
  PagedArray(int64_t count, Path folder, int64_t memory);

  int64_t get(int64_t item) { return page_of(item).values[item % page_items]; }
  void set(int64_t item, int64_t value);

 private:
  static constexpr int64_t page_items = 512;

  struct Page {
    int64_t number = -1;
    bool is_changed = false;
    std::array<int64_t, page_items> values{};
  };

  Page& page_of(int64_t item);

  Path folder_;
  std::vector<std::unique_ptr<Page>> slots_;  // a page's slot is its number modulo their count
  std::optional<WorkFile> file_;
};

class Components {
 public:
  // Items are 0 to count - 1.
  Components(int64_t count, Path folder, int64_t memory)
      : distances_(count, std::move(folder), memory) {}

  void join(int64_t a, int64_t b);
  int64_t first_of(int64_t item);  // the least item of its component

 private:
  int64_t parent(int64_t item) { return item - distances_.get(item); }
  void set_parent(int64_t item, int64_t parent) { distances_.set(item, item - parent); }

  PagedArray distances_;  // back to each item's parent, so that 0 stands for an item that is alone
};

}  // namespace triax::corpus::curate
