#include "corpus/curate/task_index.h"

#include <algorithm>
#include <array>
#include <bit>
#include <unordered_map>

#include "base/error.h"
#include "base/format.h"
#include "base/hash.h"
#include "base/text_tools.h"
#include "base/unicode.h"
#include "corpus/curate/work_file.h"
#include "corpus/filters/repair.h"
#include "corpus/records/input_files.h"
#include "corpus/records/text_field.h"
#include "corpus/tasks/examples.h"
#include "corpus/tasks/prompts.h"
#include "corpus/web/ascii.h"

namespace triax::corpus::curate {
namespace {

constexpr int64_t most_widening = 200;  // characters, on each side of a cut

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

// A question may be too short to index alone, and the web has it without the prompt's own words.
void add_answered_questions(const Task& task, const Example& example,
                            std::vector<std::string>& texts) {
  constexpr int64_t longest_question = 200;  // characters
  const auto right = build_candidates(task, example)[task.has_choices() ? example.label : 0];
  const std::string& answer =
      task.has_choices() ? example.choices[example.label] : right.continuation;
  std::vector<std::string> fields;
  list_texts(example.fields, fields);
  for (const std::string& field : fields) {
    if (field.empty() || count_characters(field) > longest_question) continue;
    if (right.context.find(field) == std::string::npos) continue;
    if (std::ranges::count(example.choices, field) > 0) continue;
    for (const char* label : {" ", " A: ", " Answer: "}) {
      texts.emplace_back(field).append(label).append(answer);
    }
  }
}

// As [clean] leaves them in the corpus.
void add_repaired_texts(std::vector<std::string>& texts) {
  for (size_t i = texts.size(); i-- > 0;) {
    if (std::string text = texts[i]; repair_text(text)) texts.push_back(std::move(text));
  }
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
void drop_repeats(std::vector<T>& items, const Key& key) {
  items.erase(std::ranges::unique(items, {}, key).begin(), items.end());
}

bool is_sentence_end(std::string_view text, int64_t place) {
  const std::string_view before = text.substr(0, place);
  const auto ends_with = [&](std::string_view mark) { return before.ends_with(mark); };
  return std::ranges::any_of(
      std::array{".", "!", "?", "。", "！", "？", "।", "؟", "۔", "።", "។", "။"}, ends_with);
}

// Goes from `place` towards `limit`, which is where the text or the last cut ends.
int64_t widen_to_boundary(std::string_view text, int64_t place, int64_t limit) {
  const int64_t step = limit < place ? -1 : 1;
  std::optional<int64_t> word_end;
  int64_t characters = 0;
  for (int64_t at = place; characters <= most_widening; at += step) {
    if (at == limit || is_sentence_end(text, at)) return at;
    if (at == std::ssize(text)) continue;
    if (!word_end && is_html_space(text[at])) word_end = at;
    characters += is_continuation_byte(text[at]) ? 0 : 1;
  }
  return word_end.value_or(place);
}

// Neither search enters text that is already cut, which keeps the time linear.
int64_t widen_back(std::string_view text, int64_t place, int64_t margin, int64_t cut_to) {
  while (place > cut_to && margin > 0) margin -= is_continuation_byte(text[--place]) ? 0 : 1;
  return place <= cut_to ? place : widen_to_boundary(text, place, cut_to);
}

int64_t widen_forward(std::string_view text, int64_t place, int64_t margin, int64_t cut_to) {
  if (cut_to == std::ssize(text)) return cut_to;
  place += static_cast<int64_t>(character_offset(text.substr(place), margin));
  return place <= cut_to ? cut_to : widen_to_boundary(text, place, std::ssize(text));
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

TaskIndex::TaskIndex(const DecontaminateStage& stage, Words::Rules rules)
    : longest_(stage.ngram), shortest_(stage.min_ngram), rules_(rules), words_(rules) {
  std::vector<uint64_t> starts;
  for (const TaskData& entry : stage.tasks) {
    add_task(entry, starts);
    std::ranges::sort(ngrams_);
    for (int64_t i = size() - 1; i > 0; --i) {
      if (ngrams_[i - 1].hash != ngrams_[i].hash) continue;
      ngrams_[i - 1].leak_words = std::min(ngrams_[i - 1].leak_words, ngrams_[i].leak_words);
    }
    drop_repeats(ngrams_, &Ngram::hash);
    std::ranges::sort(starts);
    drop_repeats(starts, std::identity());
  }
  ngrams_.shrink_to_fit();
  build_filter(starts);
}

void TaskIndex::add_task(const TaskData& entry, std::vector<uint64_t>& starts) {
  std::optional<Task> task;
  if (entry.task != perplexity_task) task = load_task(entry.task);
  const std::string name = !entry.name.empty() ? entry.name : task ? task->name : entry.task;
  const bool is_current = rules_ == Words::Rules::current;
  const size_t first_origin = origins_.size();
  int64_t too_short = 0;                           // examples
  std::unordered_map<uint64_t, bool> was_indexed;  // many questions share a passage
  const TakeTexts take = [&](const std::string& place, std::vector<std::string> texts) {
    origins_.push_back({name, to_valid_utf8(place)});
    if (is_current) add_repaired_texts(texts);
    bool has_ngrams = false;
    for (const std::string& text : texts) {
      const auto [entry_of_text, is_new] = was_indexed.emplace(hash_bytes(text), false);
      if (is_new) entry_of_text->second = add_text(text, starts);
      has_ngrams = has_ngrams || entry_of_text->second;
    }
    too_short += has_ngrams ? 0 : 1;
  };
  for (const Path& data : entry.data) {
    if (!task) {
      read_plain_texts(data, take);
      continue;
    }
    for (const Example& example : read_examples(*task, data)) {
      std::vector<std::string> texts = texts_of(*task, example);
      if (is_current) add_answered_questions(*task, example, texts);
      take(example.place, std::move(texts));
    }
  }
  if (too_short == 0) return;
  notes_.push_back(fmt::format(
      "warning: {} of the {} examples of {} have no text of {} words, so they are not removed",
      format_count(too_short), format_count(origins_.size() - first_origin), name, shortest_));
}

// False if the text is too short.
bool TaskIndex::add_text(std::string_view text, std::vector<uint64_t>& starts) {
  words_.split(text);
  const int64_t count = std::min(words_.size(), longest_);
  if (count < shortest_) return false;
  const auto origin = static_cast<int32_t>(origins_.size() - 1);
  const auto leak_words =
      static_cast<int32_t>(std::min(2 * longest_, ceil_div(3 * words_.size(), 4)));
  for (int64_t first = 0; first + count <= words_.size(); ++first) {
    ngrams_.push_back({words_.hash(first, count), origin, leak_words});
    starts.push_back(words_.hash(first, shortest_));
  }
  return true;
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
      hits.push_back({found - ngrams_.begin(), words.bytes(first, count), {first, first + count}});
    }
  }
  return hits;
}

std::vector<NgramHit> TaskIndex::without_stock_phrases(const std::vector<NgramHit>& hits,
                                                       const std::vector<bool>& common) const {
  std::vector<NgramHit> leaks;
  for (size_t first = 0, end = 0; first < hits.size(); first = end) {
    Range run = hits[first].words;
    for (; end < hits.size() && hits[end].words.begin < run.end; ++end) {
      run.end = std::max(run.end, hits[end].words.end);
    }
    for (const NgramHit& hit : std::span(hits).subspan(first, end - first)) {
      if (!common[hit.ngram] || run.size() >= ngrams_[hit.ngram].leak_words) leaks.push_back(hit);
    }
  }
  return leaks;
}

int64_t TaskIndex::memory() const {
  constexpr int64_t bytes_per_origin = 200;
  constexpr int64_t bytes_per_count = 8;  // while documents are counted
  return size() * (int64_t{sizeof(Ngram)} + bytes_per_count) +
         std::ssize(bytes_of<uint64_t>(filter_)) + std::ssize(origins_) * bytes_per_origin;
}

std::string TaskIndex::hash() const {
  RunningHash hash;
  for (Ngram ngram : ngrams_) {
    if (rules_ == Words::Rules::format_1) ngram.leak_words = 0;  // there, the origin's upper half
    hash.add(bytes_of<Ngram>({&ngram, 1}));
  }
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
