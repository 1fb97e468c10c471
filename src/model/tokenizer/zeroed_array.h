// Memory for a hash table that is probed at random: zeroed by the system as it is first touched,
// and on huge pages if it is large, which spares page faults and TLB misses.
#pragma once

#include <sys/mman.h>

#include <cstdlib>
#include <memory>
#include <new>
#include <span>

namespace triax::model {

// T must be valid with all bytes zero.
template <typename T>
class ZeroedArray {
 public:
  explicit ZeroedArray(size_t size) {
    constexpr size_t huge_page = size_t{2} << 20;
    const bool large = size * sizeof(T) >= huge_page / 2;
    const size_t alignment = large ? huge_page : alignof(T);
    const size_t bytes = (size * sizeof(T) + alignment - 1) / alignment * alignment;
    size_t space = bytes + alignment;
    void* start = std::calloc(space, 1);
    if (start == nullptr) throw std::bad_alloc();
    memory_.reset(start);
    std::align(alignment, bytes, start, space);
    if (large) madvise(start, bytes, MADV_HUGEPAGE);
    items_ = {static_cast<T*>(start), size};
  }

  size_t size() const { return items_.size(); }
  T& operator[](size_t index) { return items_[index]; }
  const T& operator[](size_t index) const { return items_[index]; }

 private:
  std::unique_ptr<void, decltype(&std::free)> memory_{nullptr, std::free};
  std::span<T> items_;
};

}  // namespace triax::model
