#include "corpus/curate/components.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace triax::corpus::curate {

PagedArray::PagedArray(int64_t count, Path folder, int64_t memory)
    : folder_(std::move(folder)),
      slots_(std::min(count / page_items + 1, ceil_div(memory, sizeof(Page)))) {}

PagedArray::Page& PagedArray::page_of(int64_t item) {
  const int64_t number = item / page_items;
  std::unique_ptr<Page>& slot = slots_[number % std::ssize(slots_)];
  if (!slot) slot = std::make_unique<Page>();
  Page& page = *slot;
  if (page.number == number) return page;

  constexpr int64_t page_bytes = sizeof page.values;
  if (page.is_changed) {
    if (!file_) file_.emplace(WorkFile::scratch(folder_));
    file_->write(page.number * page_bytes, bytes_of<int64_t>(page.values));
  }
  page = {.number = number};
  if (file_ && number * page_bytes < file_->size()) {
    file_->read(number * page_bytes, page_bytes, page.values.data());
  }
  return page;
}

void PagedArray::set(int64_t item, int64_t value) {
  Page& page = page_of(item);
  page.values[item % page_items] = value;
  page.is_changed = true;
}

// Each step also halves the path.
int64_t Components::first_of(int64_t item) {
  while (true) {
    const int64_t above = parent(item);
    const int64_t further = parent(above);
    if (further == above) return above;
    set_parent(item, further);
    item = further;
  }
}

void Components::join(int64_t a, int64_t b) {
  a = first_of(a);
  b = first_of(b);
  if (a != b) set_parent(std::max(a, b), std::min(a, b));
}

}  // namespace triax::corpus::curate
