#include "corpus/tokens/token_source.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/random.h"

namespace triax::corpus {
namespace {

size_t file_with(const std::vector<int64_t>& items_before, int64_t item) {
  return std::ranges::upper_bound(items_before, item) - items_before.begin() - 1;
}

}  // namespace

TokenSource::TokenSource(const std::vector<Path>& prefixes) : edits_(prefixes.size()) {
  files_.reserve(prefixes.size());
  uint64_t hash = 0;
  std::map<uint64_t, int> copies;
  for (const Path& prefix : prefixes) {
    const TokenFile& file = files_.emplace_back(prefix);
    if (file.has_conversations() != has_conversations()) {
      throw InputError(
          "{} and {} are in one source, but only one holds conversations; give each kind a source "
          "of its own",
          prefixes.front().string(), prefix.string());
    }
    documents_before_.push_back(documents_before_.back() + file.documents());
    tokens_before_.push_back(tokens_before_.back() + file.tokens());
    const uint64_t content = file.fingerprint();
    file_keys_.push_back(random_bits(content, copies[content]++));
    hash = random_bits(hash, content);
  }
  fingerprint_ = fmt::format("{:016x}", hash);
}

const TokenFile* TokenSource::start_documents_with(std::optional<int32_t> token,
                                                   int64_t vocab_size) {
  const TokenFile* changed = nullptr;
  for (size_t i = 0; i < files_.size() && !has_conversations(); ++i) {
    const TokenFile& file = files_[i];
    StartEdit edit{file.info() && file.info()->start_of_document ? 1 : 0, token};
    if (token && file.documents_start_with(*token, vocab_size)) edit = {};
    if (changed == nullptr && (edit.dropped > 0 || edit.added)) changed = &file;
    edits_[i] = edit;
    tokens_before_[i + 1] = tokens_before_[i] + file.tokens() + file.documents() * edit.growth();
  }
  return changed;
}

Range TokenSource::document(int64_t index) const {
  const size_t file = file_with(documents_before_, index);
  const int64_t own_index = index - documents_before_[file];
  const Range places = files_.at(file).index().document(own_index);
  const int64_t growth = edits_[file].growth();
  const int64_t shift = tokens_before_[file] + own_index * growth;
  return {places.begin + shift, places.end + shift + growth};
}

void TokenSource::release_pages_near(int64_t place) const {
  files_.at(file_with(tokens_before_, place)).release_pages();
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
  const StartEdit& edit = edits_.at(file);
  int64_t stored = first - tokens_before_[file];
  if ((edit.added || edit.dropped > 0) && !ids.empty()) {
    const int64_t index = find(first);
    stored -= (index - documents_before_[file] + 1) * edit.growth();
    if (edit.added && first == document(index).begin) {
      ids[0] = *edit.added;
      ids = ids.subspan(1);
      ++stored;
    }
  }
  files_[file].read(stored, ids, vocab_size);
}

std::string_view TokenSource::learned(Range places) const {
  const size_t file = file_with(tokens_before_, places.begin);
  return files_.at(file).learned(
      {places.begin - tokens_before_[file], places.end - tokens_before_[file]});
}

}  // namespace triax::corpus
