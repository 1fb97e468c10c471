// The layout of fastText's model files. The library trusts a file: on a damaged one it loops for
// ever, asks for terabytes or reads out of bounds. So a file is checked before it is loaded.
#include <cmath>
#include <cstring>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "corpus/filters/fasttext_input.h"

namespace triax::corpus {
namespace {

// As fasttext::Args::save writes them.
struct StoredArguments {
  int32_t dim, window, epochs, min_count, negatives, word_ngrams, loss, model, buckets;
  int32_t min_subword, max_subword, lr_update_rate;
  double sampling;
};

struct StoredQuantizer {
  int32_t dim, parts, part_dim, last_part_dim;
};

class FastTextChecker {
 public:
  FastTextChecker(const Path& file, std::string_view bytes) : file_(file), rest_(bytes) {}

  void check() {
    if (rest_.size() < sizeof fasttext_magic || take<int32_t>() != fasttext_magic) {
      throw InputError("{}: is not a fastText model; give a .bin or .ftz file", file_.string());
    }
    expect(take<int32_t>() <= fasttext_version, "version");
    check_arguments();
    check_dictionary();
    const bool quantized = take_flag();
    expect(quantized || !pruned_, "dictionary");
    check_matrix(input_rows_, quantized);
    check_matrix(labels_, take_flag() && quantized);
  }

 private:
  void expect(bool holds, std::string_view part) const {
    if (holds) return;
    throw InputError("{}: the fastText model is damaged in its {}; fetch or train it again",
                     file_.string(), part);
  }

  std::string_view take_bytes(uint64_t count) {
    if (count > rest_.size()) {
      throw InputError("{}: the fastText model is cut off; fetch or train it again",
                       file_.string());
    }
    return std::exchange(rest_, rest_.substr(count)).substr(0, count);
  }

  template <typename Number>
  Number take() {
    Number number;
    const std::string_view bytes = take_bytes(sizeof number);
    std::memcpy(&number, bytes.data(), bytes.size());
    return number;
  }

  bool take_flag() {
    const auto flag = take<uint8_t>();
    expect(flag <= 1, "flags");
    return flag == 1;
  }

  void check_arguments() {
    arguments_ = take<StoredArguments>();
    constexpr int32_t supervised = 3;
    if (arguments_.model == 1 || arguments_.model == 2) {
      throw InputError(
          "{}: holds word vectors, not a classifier; give a model from "
          "`fasttext supervised`",
          file_.string());
    }
    const auto within = [](int32_t value, int32_t low, int32_t high) {
      return low <= value && value <= high;
    };
    const bool hashes = arguments_.word_ngrams > 1 || arguments_.max_subword > 0;
    expect(arguments_.model == supervised && within(arguments_.loss, 1, 4) &&
               within(arguments_.dim, 1, 1 << 16) && within(arguments_.word_ngrams, 0, 64) &&
               within(arguments_.max_subword, 0, 64) && arguments_.buckets >= (hashes ? 1 : 0),
           "settings");
  }

  void check_dictionary() {
    const int64_t entries = take<int32_t>();
    const int64_t words = take<int32_t>();
    labels_ = take<int32_t>();
    take<int64_t>();  // tokens seen in training
    const auto kept_buckets = take<int64_t>();
    expect(words >= 0 && labels_ > 0 && entries == words + labels_, "dictionary");
    for (int64_t entry = 0; entry < entries; ++entry) {
      take_bytes(rest_.find('\0'));
      take<char>();
      const auto count = take<int64_t>();
      const bool label = take_flag();
      // The tree of the hierarchical softmax takes 1e15 for infinity.
      expect(label == (entry >= words) && (!label || (count > 0 && count < 1e12)), "dictionary");
    }
    for (int64_t kept = 0; kept < kept_buckets; ++kept) {
      take<int32_t>();  // the bucket
      const auto row = take<int32_t>();
      expect(row >= 0 && row < kept_buckets, "dictionary");
    }
    pruned_ = kept_buckets >= 0;
    input_rows_ = words + (pruned_ ? kept_buckets : arguments_.buckets);
    expect(input_rows_ <= INT32_MAX, "dictionary");
  }

  void check_weights(int64_t count) {
    const std::string_view bytes = take_bytes(count * sizeof(float));
    bool finite = true;
    for (size_t at = 0; at < bytes.size(); at += sizeof(float)) {
      float weight = 0;
      std::memcpy(&weight, &bytes[at], sizeof weight);
      finite &= std::isfinite(weight);
    }
    expect(finite, "weights");
  }

  // Gives the number of codes in a row.
  int64_t check_quantizer(int64_t dim) {
    const auto stored = take<StoredQuantizer>();
    expect(stored.dim == dim && stored.parts > 0 && stored.last_part_dim > 0 &&
               stored.last_part_dim <= stored.part_dim &&
               (stored.parts - int64_t{1}) * stored.part_dim + stored.last_part_dim == dim,
           "quantizer");
    constexpr int64_t centroids = 256;
    check_weights(dim * centroids);
    return stored.parts;
  }

  void check_matrix(int64_t rows, bool quantized) {
    const bool has_norms = quantized && take_flag();
    expect(take<int64_t>() == rows, "matrices");
    expect(take<int64_t>() == arguments_.dim, "matrices");
    if (!quantized) return check_weights(rows * arguments_.dim);
    const int64_t codes = take<int32_t>();
    take_bytes(codes);
    expect(codes == rows * check_quantizer(arguments_.dim), "quantizer");
    if (!has_norms) return;
    take_bytes(rows);
    check_quantizer(1);
  }

  const Path& file_;
  std::string_view rest_;
  StoredArguments arguments_{};
  int64_t input_rows_ = 0;
  int64_t labels_ = 0;
  bool pruned_ = false;
};

}  // namespace

void check_fasttext_file(const Path& file) {
  std::error_code ignored;
  // Opening a pipe would wait for a writer.
  if (is_other(file, ignored)) throw InputError("{}: is not a regular file", file.string());
  const MappedFile mapped(file);
  FastTextChecker(file, mapped.bytes()).check();
}

}  // namespace triax::corpus
