#include "corpus/curate/task_index.h"

#include <algorithm>
#include <bit>
#include <unordered_set>

#include "base/error.h"
#include "base/hash.h"
#include "base/text_tools.h"
#include "base/unicode.h"
#include "corpus/curate/work_file.h"
#include "corpus/records/input_files.h"
#include "corpus/records/text_field.h"
#include "corpus/tasks/examples.h"
#include "corpus/tasks/prompts.h"

namespace triax::corpus::curate {
namespace {

// Three bits of one word of the filter, which the hash's low bits choose.
uint64_t filter_bits(uint64_t hash) {
  const auto bit = [&](int shift) { return uint64_t{1} << (hash >> shift & 63); };
  return bit(58) | bit(52) | bit(46);
}

void list_texts(const Value& value, std::vector<std::string>& texts) {
  if (value.kind == Value::Kind::text) texts.push_back(value.text);
  for (const Value& item : value.items) list_texts(item, texts);
}

// Its fields as they may be on the web, and its question with the right answer in place.
std::vector<std::string> texts_of(const Task& task, const Example& example) {
  std::vector<std::string> texts = example.choices;
  list_texts(example.fields, texts);
  const auto right = build_candidates(task, example)[task.has_choices() ? example.label : 0];
  texts.push_back(right.context + right.continuation);
  return texts;
}

using TakeTexts = std::function<void(const std::string& place, std::vector<std::string> texts)>;

// The texts of the task `perplexity`.
void read_plain_texts(const Path& data, const TakeTexts& take) {
  TextField field("text", "a task file");
  for (const Path& file : find_input_files({data}).files) {
    for (const auto reader = open_records(file, {}); const auto record = reader->next();) {
      const std::string place = Location{file, record->line}.text();
      take(place, {at_place(place, [&] {
             if (record->is_damaged()) throw InputError("{}", record->text);
             if (!record->has_fields()) return to_valid_utf8(record->text);
             return std::string(field.text_of(*record, /*is_padded=*/false));
           })});
    }
  }
}

template <typename T, typename Key>
void sort_and_drop_repeats(std::vector<T>& items, const Key& key) {
  std::sort(items.begin(), items.end());
  items.erase(std::ranges::unique(items, {}, key).begin(), items.end());
}

bool is_sentence_end(std::string_view text, int64_t place) {
  const std::string_view before = text.substr(0, place);
  return before.ends_with('.') || before.ends_with('!') || before.ends_with('?') ||
         before.ends_with("。") || before.ends_with("！") || before.ends_with("？");
}

// Neither search enters text that is already cut, which keeps the time linear.
int64_t widen_back(std::string_view text, int64_t place, int64_t margin, int64_t cut_to) {
  while (place > cut_to && margin > 0) margin -= is_continuation_byte(text[--place]) ? 0 : 1;
  while (place > cut_to && !is_sentence_end(text, place)) --place;
  return place;
}

int64_t widen_forward(std::string_view text, int64_t place, int64_t margin, int64_t cut_to) {
  if (cut_to == std::ssize(text)) return cut_to;
  place += static_cast<int64_t>(character_offset(text.substr(place), margin));
  place = std::max(place, cut_to);
  while (place < std::ssize(text) && !is_sentence_end(text, place)) ++place;
  return place;
}

std::vector<NgramHit> merge_overlapping(const std::vector<NgramHit>& hits) {
  std::vector<NgramHit> matches;
  for (const NgramHit& hit : hits) {
    if (matches.empty() || hit.bytes.begin >= matches.back().bytes.end) matches.push_back(hit);
    matches.back().bytes.end = std::max(matches.back().bytes.end, hit.bytes.end);
  }
  return matches;
}

}  // namespace

TaskIndex::TaskIndex(const DecontaminateStage& stage)
    : longest_(stage.ngram), shortest_(stage.min_ngram) {
  std::vector<uint64_t> starts;
  for (const TaskData& entry : stage.tasks) {
    add_task(entry, starts);
    sort_and_drop_repeats(ngrams_, &Ngram::hash);
    sort_and_drop_repeats(starts, std::identity());
  }
  ngrams_.shrink_to_fit();
  build_filter(starts);
}

void TaskIndex::add_task(const TaskData& entry, std::vector<uint64_t>& starts) {
  std::optional<Task> task;
  if (entry.task != perplexity_task) task = load_task(entry.task);
  const std::string name = !entry.name.empty() ? entry.name : task ? task->name : entry.task;
  const int64_t before = size();
  std::unordered_set<uint64_t> seen;  // many questions share a passage
  const TakeTexts take = [&](const std::string& place, const std::vector<std::string>& texts) {
    origins_.push_back({name, to_valid_utf8(place)});
    for (const std::string& text : texts) {
      if (seen.insert(hash_bytes(text)).second) add_text(text, starts);
    }
  };
  for (const Path& data : entry.data) {
    if (!task) {
      read_plain_texts(data, take);
      continue;
    }
    for (const Example& example : read_examples(*task, data)) {
      take(example.place, texts_of(*task, example));
    }
  }
  if (size() > before) return;
  notes_.push_back(fmt::format("warning: no text of {} has {} words, so none of it is removed",
                               name, shortest_));
}

void TaskIndex::add_text(std::string_view text, std::vector<uint64_t>& starts) {
  words_.split(text);
  const int64_t count = std::min(words_.size(), longest_);
  if (count < shortest_) return;
  for (int64_t first = 0; first + count <= words_.size(); ++first) {
    ngrams_.push_back({words_.hash(first, count), std::ssize(origins_) - 1});
    starts.push_back(words_.hash(first, shortest_));
  }
}

void TaskIndex::build_filter(const std::vector<uint64_t>& starts) {
  filter_.resize(std::bit_ceil((ngrams_.size() + starts.size()) / 4 + 1));
  const auto add = [&](uint64_t hash) {
    filter_[hash & (filter_.size() - 1)] |= filter_bits(hash);
  };
  for (const uint64_t start : starts) add(start);
  for (const Ngram& ngram : ngrams_) add(ngram.hash);
}

bool TaskIndex::may_have(uint64_t hash) const {
  return (~filter_[hash & (filter_.size() - 1)] & filter_bits(hash)) == 0;
}

std::vector<NgramHit> TaskIndex::find(std::string_view text, Words& words) const {
  std::vector<NgramHit> hits;
  words.split(text);
  for (int64_t first = 0; first + shortest_ <= words.size(); ++first) {
    if (!may_have(words.hash(first, shortest_))) continue;
    for (int64_t count = shortest_; count <= std::min(longest_, words.size() - first); ++count) {
      const uint64_t hash = words.hash(first, count);
      if (!may_have(hash)) continue;
      const auto found = std::ranges::lower_bound(ngrams_, hash, {}, &Ngram::hash);
      if (found == ngrams_.end() || found->hash != hash) continue;
      hits.push_back({found - ngrams_.begin(), words.bytes(first, count)});
    }
  }
  return hits;
}

int64_t TaskIndex::memory() const {
  constexpr int64_t bytes_per_origin = 200;
  constexpr int64_t bytes_per_count = 8;  // while documents are counted
  return size() * (int64_t{sizeof(Ngram)} + bytes_per_count) +
         std::ssize(bytes_of<uint64_t>(filter_)) + std::ssize(origins_) * bytes_per_origin;
}

std::string TaskIndex::hash() const {
  RunningHash hash;
  hash.add(bytes_of<Ngram>(ngrams_));
  for (const TaskText& origin : origins_) hash.add(origin.task);
  return hash.text();
}

std::vector<Cut> plan_cuts(std::string_view text, const std::vector<NgramHit>& hits,
                           int64_t margin) {
  std::vector<Cut> cuts;
  for (const NgramHit& match : merge_overlapping(hits)) {
    const int64_t cut_to = cuts.empty() ? 0 : cuts.back().bytes.end;
    const int64_t begin = widen_back(text, match.bytes.begin, margin, cut_to);
    if (cuts.empty() || begin > cut_to) cuts.push_back({.bytes = {begin, begin}});
    cuts.back().bytes.end = widen_forward(text, match.bytes.end, margin, cut_to);
    cuts.back().matches.push_back(match);
  }
  return cuts;
}

std::vector<std::string_view> pieces_between(std::string_view text, const std::vector<Cut>& cuts,
                                             int64_t min_piece) {
  std::vector<std::string_view> pieces;
  const auto add = [&](std::string_view piece) {
    piece = strip(piece);
    if (count_characters(piece) > min_piece) pieces.push_back(piece);
  };
  int64_t begin = 0;
  for (const Cut& cut : cuts) {
    add(text.substr(begin, cut.bytes.begin - begin));
    begin = cut.bytes.end;
  }
  add(text.substr(begin));
  return pieces;
}

}  // namespace triax::corpus::curate
