// Scoring whole documents.
#pragma once

#include <algorithm>
#include <utility>

#include "eval/scoring/tally.h"

namespace triax::eval {

struct DocumentPart {
  std::string place;
  std::vector<int32_t> tokens;  // without those that start and end a document in a token file
  int64_t bytes = 0;
  bool ends_document = true;
  int64_t words = 0;  // of the whole document, in its last part, if a metric needs them
};

// Cuts documents into windows that each score `length` new tokens after one old one. A document's
// last window scores what is left, and fills its positions with the tokens before.
class RollingWindows {
 public:
  RollingWindows(int64_t length, int32_t opening, int64_t total_tokens, const TakeSlice& take)
      : length_(length), opening_(opening), total_tokens_(total_tokens), take_(take) {}

  void add(const DocumentPart& part) {
    if (tokens_.empty()) {
      tokens_ = {opening_};
      next_ = 1;
      bytes_ = 0;
    }
    tokens_.insert(tokens_.end(), part.tokens.begin(), part.tokens.end());
    bytes_ += part.bytes;
    // The last window is scored differently, so a full one is emitted only when another token
    // follows.
    while (std::ssize(tokens_) - next_ > length_) add_window(next_ + length_, part.place, false);
    if (part.ends_document) {
      words_ = part.words;
      add_window(std::ssize(tokens_), part.place, true);
      tokens_.clear();
    } else if (next_ > length_) {
      tokens_.erase(tokens_.begin(), tokens_.begin() + next_ - length_);
      next_ = length_;
    }
  }

  void flush() {
    if (slice_.items.empty()) return;
    take_(std::exchange(slice_, {}),
          static_cast<double>(scored_) / static_cast<double>(total_tokens_));
    size_ = 0;
  }

 private:
  void add_window(int64_t end, const std::string& place, bool ends_document) {
    constexpr int64_t item_size = 64;  // an item's memory, counted in tokens
    const int64_t begin = std::max<int64_t>(0, end - length_ - 1);
    const int64_t scored = end - std::exchange(next_, end);
    slice_.requests.push_back({{tokens_.begin() + begin, tokens_.begin() + end}, scored});
    Slice::Item item{.example = {.place = place, .bytes = bytes_, .words = words_},
                     .ends_example = ends_document};
    item.example.answers.push_back({.tokens = scored});
    item.windows = {1};
    slice_.items.push_back(std::move(item));
    scored_ += scored;
    size_ += end - begin + item_size;
    if (size_ >= slice_tokens) flush();
  }

  int64_t length_;
  int32_t opening_;
  int64_t total_tokens_;
  const TakeSlice& take_;

  std::vector<int32_t> tokens_;  // of the open document, from as far back as a window may reach
  int64_t next_ = 0;             // the first of them that is not scored yet
  int64_t bytes_ = 0;            // of the open document
  int64_t words_ = 0;
  int64_t scored_ = 0;  // in all documents
  Slice slice_;
  int64_t size_ = 0;  // of the slice
};

}  // namespace triax::eval
