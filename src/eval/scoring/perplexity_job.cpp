#include "eval/scoring/perplexity_job.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/error.h"
#include "corpus/tasks/task.h"
#include "eval/scoring/corpus.h"
#include "eval/scoring/requests.h"

namespace triax::eval {
namespace {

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
    Slice::Item item{.example = {.place = place, .bytes = bytes_}, .ends_example = ends_document};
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
  int64_t scored_ = 0;           // in all documents
  Slice slice_;
  int64_t size_ = 0;  // of the slice
};

class PerplexityJob : public EvalJob {
 public:
  explicit PerplexityJob(const EvalEntry& entry) : entry_(entry), corpus_(entry) {}

  EvalResult blank_result() const override {
    return {.task = entry_.name.value_or(std::string(corpus::perplexity_task)),
            .task_version = 1,
            .metrics = {{"token_perplexity"}, {"bits_per_byte"}}};
  }

  void prepare(const EvalSetting& setting) override {
    setting_ = setting;
    length_ = usable_length(entry_, setting);
    opening_ = opening_token(setting.special);
    corpus_.check_tokenizer(setting.tokenizer);
    tokens_ = 0;
    corpus_.read(setting, [&](const DocumentPart& part) { tokens_ += std::ssize(part.tokens); });
    if (tokens_ == 0) throw InputError("{}: no document has any text", entry_.data[0].string());
  }

  void for_each_slice(const TakeSlice& take) const override {
    RollingWindows windows(length_, opening_, tokens_, take);
    corpus_.read(*setting_, [&](const DocumentPart& part) { windows.add(part); });
    windows.flush();
  }

 private:
  EvalEntry entry_;
  EvalCorpus corpus_;
  std::optional<EvalSetting> setting_;
  int64_t length_ = 0;
  int32_t opening_ = 0;
  int64_t tokens_ = 0;
};

}  // namespace

std::unique_ptr<EvalJob> open_perplexity_job(const EvalEntry& entry) {
  return std::make_unique<PerplexityJob>(entry);
}

}  // namespace triax::eval
