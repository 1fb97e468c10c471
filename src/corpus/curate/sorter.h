// Streams of fixed-size records in files, and sorting more of them than fit in memory.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <ranges>
#include <vector>

#include "base/arithmetic.h"
#include "corpus/curate/work_file.h"

namespace triax::corpus::curate {

constexpr int64_t cursor_bytes = int64_t{1} << 15;

template <typename T>
Range all_records(const WorkFile& file) {
  return {0, file.size() / int64_t{sizeof(T)}};
}

// The records whose `document` is in a range, of a file that is sorted by it.
template <typename T>
Range records_of(const WorkFile& file, Range documents) {
  const auto first_from = [&](int64_t document) {
    const auto places = std::views::iota(int64_t{0}, all_records<T>(file).end);
    return *std::ranges::partition_point(
        places, [&](int64_t place) { return file.at<T>(place).document < document; });
  };
  return {first_from(documents.begin), first_from(documents.end)};
}

template <typename T>
class Cursor {
 public:
  Cursor(const WorkFile& file, Range records, int64_t buffer_bytes = cursor_bytes)
      : file_(&file), unread_(records), capacity_(ceil_div(buffer_bytes, sizeof(T))) {
    fill();
  }

  bool empty() const { return place_ == buffer_.size(); }
  const T& front() const { return buffer_[place_]; }

  T pop() {
    const T record = buffer_[place_++];
    if (empty()) fill();
    return record;
  }

 private:
  void fill() {
    buffer_.resize(std::min(unread_.size(), capacity_));
    file_->read(unread_.begin * sizeof(T), buffer_.size() * sizeof(T), buffer_.data());
    unread_.begin += std::ssize(buffer_);
    place_ = 0;
  }

  const WorkFile* file_;
  Range unread_;
  int64_t capacity_;
  std::vector<T> buffer_;
  size_t place_ = 0;
};

template <typename T, typename Take>
void for_each_record(const Path& path, const Take& take) {
  const WorkFile file(path);
  for (Cursor<T> records(file, all_records<T>(file)); !records.empty();) take(records.pop());
}

// One sorted stream from several.
template <typename T>
class Merger {
 public:
  void add(Cursor<T> cursor) {
    if (cursor.empty()) return;
    heap_.push_back(std::move(cursor));
    std::ranges::push_heap(heap_, is_later);
  }

  bool empty() const { return heap_.empty(); }

  T pop() {
    std::ranges::pop_heap(heap_, is_later);
    const T record = heap_.back().pop();
    if (heap_.back().empty()) {
      heap_.pop_back();
    } else {
      std::ranges::push_heap(heap_, is_later);
    }
    return record;
  }

 private:
  static constexpr auto is_later = [](const Cursor<T>& a, const Cursor<T>& b) {
    return b.front() < a.front();
  };

  std::vector<Cursor<T>> heap_;
};

// Holds at most `memory` bytes of records, and spills sorted runs into a scratch file in `folder`.
template <typename T>
class Sorter {
 public:
  Sorter(Path folder, int64_t memory)
      : folder_(std::move(folder)), memory_(memory), capacity_(ceil_div(memory, sizeof(T))) {}

  void add(const T& record) {
    if (held_.size() == held_.capacity()) make_room();
    held_.push_back(record);
  }

  // Gives every record to `take`, in order. Call it once.
  template <typename Take>
  void drain(const Take& take) {
    if (runs_.empty()) {
      std::sort(held_.begin(), held_.end());
      for (const T& record : held_) take(record);
      held_ = std::vector<T>();
      return;
    }
    spill();
    held_ = std::vector<T>();
    Merger<T> merger;
    const int64_t buffer_bytes = std::min(8 * cursor_bytes, ceil_div(memory_, std::ssize(runs_)));
    for (const Range run : runs_) merger.add({*file_, run, buffer_bytes});
    while (!merger.empty()) take(merger.pop());
  }

 private:
  // Growing copies the records, so grow to the full size before they fill half of it.
  void make_room() {
    const int64_t held = std::ssize(held_);
    if (held >= capacity_) return spill();
    held_.reserve(4 * (held + 1) > capacity_ ? capacity_ : 2 * (held + 1));
  }

  void spill() {
    if (!file_) file_.emplace(WorkFile::scratch(folder_));
    std::sort(held_.begin(), held_.end());
    const int64_t first = all_records<T>(*file_).end;
    file_->write(file_->size(), bytes_of<T>(held_));
    runs_.push_back({first, first + std::ssize(held_)});
    held_.clear();
  }

  Path folder_;
  int64_t memory_;
  int64_t capacity_;
  std::vector<T> held_;
  std::optional<WorkFile> file_;
  std::vector<Range> runs_;
};

// What earlier passes recorded about some of a part's documents, read along with the part.
// The file's records are sorted by their `document`. Without a file there are none.
template <typename Record>
class Annotations {
 public:
  Annotations(const std::optional<Path>& file, Range documents) {
    if (!file) return;
    file_.emplace(*file);
    cursor_.emplace(*file_, records_of<Record>(*file_, documents));
  }
  Annotations(const Annotations&) = delete;
  Annotations& operator=(const Annotations&) = delete;

  // Each document's first record, if it has any. Calls must go through the part in order.
  std::vector<std::optional<Record>> take(Range documents) {
    std::vector<std::optional<Record>> annotations(documents.size());
    while (cursor_ && !cursor_->empty() && cursor_->front().document < documents.end) {
      const Record record = cursor_->pop();
      std::optional<Record>& annotation = annotations[record.document - documents.begin];
      if (!annotation) annotation = record;
    }
    return annotations;
  }

 private:
  std::optional<WorkFile> file_;
  std::optional<Cursor<Record>> cursor_;
};

}  // namespace triax::corpus::curate
