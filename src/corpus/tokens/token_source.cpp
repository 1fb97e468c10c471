#include "corpus/tokens/token_source.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/random.h"

namespace triax::corpus {
namespace {

size_t file_with(const std::vector<int64_t>& items_before, int64_t item) {
  return std::ranges::upper_bound(items_before, item) - items_before.begin() - 1;
}

}  // namespace

TokenSource::TokenSource(const std::vector<Path>& prefixes) {
  files_.reserve(prefixes.size());
  uint64_t hash = 0;
  for (const Path& prefix : prefixes) {
    const TokenFile& file = files_.emplace_back(prefix);
    documents_before_.push_back(documents_before_.back() + file.documents());
    tokens_before_.push_back(tokens_before_.back() + file.tokens());
    hash = random_bits(hash, file.fingerprint());
  }
  fingerprint_ = fmt::format("{:016x}", hash);
}

Range TokenSource::document(int64_t index) const {
  const size_t file = file_with(documents_before_, index);
  const Range places = files_.at(file).index().document(index - documents_before_[file]);
  return {tokens_before_[file] + places.begin, tokens_before_[file] + places.end};
}

void TokenSource::read(int64_t first, std::span<int32_t> ids, int64_t vocab_size) const {
  const size_t file = file_with(tokens_before_, first);
  files_.at(file).read(first - tokens_before_[file], ids, vocab_size);
}

}  // namespace triax::corpus
