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
  std::map<uint64_t, int> copies;
  for (const Path& prefix : prefixes) {
    const TokenFile& file = files_.emplace_back(prefix);
    documents_before_.push_back(documents_before_.back() + file.documents());
    tokens_before_.push_back(tokens_before_.back() + file.tokens());
    const uint64_t content = file.fingerprint();
    file_keys_.push_back(random_bits(content, copies[content]++));
    hash = random_bits(hash, content);
  }
  fingerprint_ = fmt::format("{:016x}", hash);
}

Range TokenSource::document(int64_t index) const {
  const size_t file = file_with(documents_before_, index);
  const Range places = files_.at(file).index().document(index - documents_before_[file]);
  return {tokens_before_[file] + places.begin, tokens_before_[file] + places.end};
}

void TokenSource::add_by_file(const RangeSet& ranges, RangesByFile& by_file) const {
  for (Range range : ranges) {
    while (!range.empty()) {
      const size_t file = file_with(tokens_before_, range.begin);
      const int64_t first = tokens_before_[file];
      const int64_t end = std::min(range.end, tokens_before_[file + 1]);
      by_file[file_keys_[file]].push_back({range.begin - first, end - first});
      range.begin = end;
    }
  }
}

RangeSet TokenSource::own_ranges(const RangesByFile& by_file) const {
  std::vector<Range> ranges;
  for (size_t file = 0; file < files_.size(); ++file) {
    const auto found = by_file.find(file_keys_[file]);
    if (found == by_file.end()) continue;
    const int64_t first = tokens_before_[file];
    for (const Range range : found->second)
      ranges.push_back({first + range.begin, first + range.end});
  }
  return merged(std::move(ranges));
}

void TokenSource::read(int64_t first, std::span<int32_t> ids, int64_t vocab_size) const {
  const size_t file = file_with(tokens_before_, first);
  files_.at(file).read(first - tokens_before_[file], ids, vocab_size);
}

}  // namespace triax::corpus
