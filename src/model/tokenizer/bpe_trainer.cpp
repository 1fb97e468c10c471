#include "model/tokenizer/bpe_trainer.h"

#include <algorithm>
#include <optional>
#include <queue>
#include <span>
#include <utility>

#include "base/error.h"
#include "base/format.h"
#include "base/progress.h"
#include "model/tokenizer/splitter.h"
#include "model/tokenizer/tokenizer_spec.h"

namespace triax::model {
namespace {

// Keeps the count of every pair of neighbours up to date, so that a merge touches only the words
// that have its pair.
class PairMerger {
 public:
  PairMerger(const WordCounts& counts, const std::array<int32_t, 256>& byte_ids) {
    words_.reserve(counts.table().size());
    for (const auto& [bytes, count] : counts.table()) {
      const auto index = static_cast<uint32_t>(words_.size());
      words_.push_back({tokens_.size(), bytes.size(), count});
      for (const char byte : bytes) tokens_.push_back(byte_ids[static_cast<uint8_t>(byte)]);
      const std::span<int32_t> tokens = tokens_of(words_.back());
      for (size_t i = 1; i < tokens.size(); ++i) gain(tokens[i - 1], tokens[i], index);
    }
    queue_new_pairs();
  }

  // Replaces the most frequent pair, if any is left, by the token `merged`.
  std::optional<Merge> merge_best(int32_t merged) {
    while (!queue_.empty()) {
      const Candidate best = queue_.top();
      queue_.pop();
      const auto found = pairs_.find(best.pair);
      if (found->second.count != best.count) {
        queue_or_forget(best.pair);
        continue;
      }
      const Merge merge{static_cast<int32_t>(best.pair >> 32), static_cast<int32_t>(best.pair),
                        merged};
      const std::vector<uint32_t> words = std::move(found->second.words);
      for (const uint32_t word : words) merge_in_word(merge, word);
      pairs_.erase(best.pair);
      queue_new_pairs();
      return merge;
    }
    return std::nullopt;
  }

 private:
  struct Word {
    size_t start;  // in tokens_
    size_t size;
    int64_t count;
  };

  struct PairUse {
    int64_t count = 0;
    std::vector<uint32_t> words;  // that have had the pair
  };

  // Once queued, a pair's count can only fall, so a stale candidate comes up early, never late.
  struct Candidate {
    int64_t count;
    uint64_t pair;

    bool operator<(const Candidate& other) const {
      return count != other.count ? count < other.count : pair > other.pair;
    }
  };

  static uint64_t pair_of(int32_t left, int32_t right) {
    return static_cast<uint64_t>(left) << 32 | static_cast<uint32_t>(right);
  }

  std::span<int32_t> tokens_of(const Word& word) { return {&tokens_[word.start], word.size}; }

  void gain(int32_t left, int32_t right, uint32_t word) {
    PairUse& use = pairs_[pair_of(left, right)];
    if (use.words.empty()) new_pairs_.push_back(pair_of(left, right));
    if (use.words.empty() || use.words.back() != word) use.words.push_back(word);
    use.count += words_[word].count;
  }

  void lose(int32_t left, int32_t right, uint32_t word) {
    pairs_.at(pair_of(left, right)).count -= words_[word].count;
  }

  void merge_in_word(const Merge& merge, uint32_t word) {
    const std::span<int32_t> tokens = tokens_of(words_[word]);
    size_t kept = 0;
    for (size_t i = 0; i < tokens.size(); ++i) {
      if (tokens[i] != merge.left || i + 1 == tokens.size() || tokens[i + 1] != merge.right) {
        tokens[kept++] = tokens[i];
        continue;
      }
      if (kept > 0) {
        lose(tokens[kept - 1], merge.left, word);
        gain(tokens[kept - 1], merge.merged, word);
      }
      if (i + 2 < tokens.size()) {
        lose(merge.right, tokens[i + 2], word);
        gain(merge.merged, tokens[i + 2], word);
      }
      tokens[kept++] = merge.merged;
      ++i;
    }
    words_[word].size = kept;
  }

  void queue_or_forget(uint64_t pair) {
    const auto found = pairs_.find(pair);
    if (found->second.count > 0) {
      queue_.push({found->second.count, pair});
    } else {
      pairs_.erase(found);
    }
  }

  void queue_new_pairs() {
    for (const uint64_t pair : new_pairs_) queue_or_forget(pair);
    new_pairs_.clear();
  }

  std::vector<int32_t> tokens_;
  std::vector<Word> words_;
  std::unordered_map<uint64_t, PairUse> pairs_;
  std::vector<uint64_t> new_pairs_;
  std::priority_queue<Candidate> queue_;  // one candidate for each pair
};

int32_t add_next_token(Vocabulary& vocabulary, std::string_view spelling) {
  const int32_t id = vocabulary.count();
  ensure(vocabulary.add(id, spelling), "no token is made twice");
  return id;
}

// Adds the bytes in the order of their spellings, and gives their ids.
std::array<int32_t, 256> add_byte_tokens(Vocabulary& vocabulary) {
  std::vector<std::pair<std::string, int>> spelled;
  spelled.reserve(256);
  for (int byte = 0; byte < 256; ++byte) spelled.emplace_back(spell_byte(byte), byte);
  std::ranges::sort(spelled);
  std::array<int32_t, 256> ids{};
  for (const auto& [spelling, byte] : spelled) ids[byte] = add_next_token(vocabulary, spelling);
  return ids;
}

}  // namespace

void WordCounts::add_text(std::string_view text) {
  ends_.clear();
  split_as_gpt2(text, 0, ends_);
  size_t begin = 0;
  for (const size_t end : ends_) {
    while (begin < end) {
      const std::string_view word =
          text.substr(begin, std::min(end - begin, max_trained_word_bytes));
      begin += word.size();
      if (word.size() == 1) continue;  // it has no pair
      const auto found = table_.find(word);
      ++(found != table_.end() ? found->second : table_[std::string(word)]);
    }
  }
}

void WordCounts::absorb(WordCounts other) {
  table_.merge(other.table_);  // leaves in `other` the words that both have
  for (const auto& [word, count] : other.table_) table_[word] += count;
}

Tokenizer train_bpe(const WordCounts& counts, int64_t vocab_size) {
  ensure(vocab_size >= min_trained_vocab_size && vocab_size <= max_vocab_size,
         "the vocabulary's size is in range");
  TokenizerSpec spec{.vocabulary = Vocabulary(vocab_size)};
  Vocabulary& vocabulary = spec.vocabulary;
  PairMerger merger(counts, add_byte_tokens(vocabulary));
  LiveLine progress;
  while (vocabulary.count() + 1 < vocab_size) {
    const std::optional<Merge> merge = merger.merge_best(vocabulary.count());
    if (!merge) break;
    spec.merges.push_back(*merge);
    add_next_token(
        vocabulary,
        std::string(vocabulary.spelling(merge->left)).append(vocabulary.spelling(merge->right)));
    progress.show(fmt::format("merging: {} of {} tokens", format_count(vocabulary.count()),
                              format_count(vocab_size)));
  }
  const std::string end(end_of_document_names[0]);
  spec.added_tokens.push_back(
      {.id = add_next_token(vocabulary, end), .text = end, .special = true});
  return Tokenizer(std::move(spec));
}

}  // namespace triax::model
