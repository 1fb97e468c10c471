#include "corpus/tokens/dataset.h"

#include <algorithm>
#include <cmath>
#include <variant>

#include "base/error.h"
#include "base/format.h"
#include "base/random.h"
#include "corpus/tokens/open_sources.h"
#include "corpus/tokens/packing.h"
#include "corpus/tokens/sample_order.h"

namespace triax::corpus {

// The training or the validation part of a source.
struct Dataset::Part {
  SourceInfo describe(const SourceSpec& spec) const {
    const auto [tokens, samples] =
        std::visit([](const auto& o) { return std::pair(o.tokens(), o.samples()); }, order);
    return {spec.name, spec.weight.value_or(static_cast<double>(tokens)), tokens, samples,
            source->fingerprint()};
  }

  const TokenSource* source;
  std::variant<SampleOrder, Packing> order;
};

namespace {

// Pages that were read are released now and then, or they would fill the resident memory. A release
// costs time for each file, so sources with more files are released less often.
int64_t reads_between_releases(const std::vector<TokenSource>& sources) {
  int64_t files = 0;
  int64_t bytes = 0;
  for (const TokenSource& source : sources) {
    files += std::ssize(source.files());
    for (const TokenFile& file : source.files()) bytes += file.bytes();
  }
  return 32 + files / 32 + bytes / (256 << 20);
}

void normalise_weights(std::vector<SourceInfo>& sources) {
  double total = 0;
  for (const SourceInfo& source : sources) total += source.weight;
  if (!std::isfinite(total))
    throw InputError("the sources' weights are too large; scale them down");
  for (SourceInfo& source : sources) {
    source.weight = total > 0 ? source.weight / total : 1.0 / static_cast<double>(sources.size());
  }
}

// A source without a weight counts with its tokens, which dwarfs weights meant as fractions.
void note_mixed_weights(const std::vector<SourceSpec>& specs,
                        const std::vector<SourceInfo>& sources, std::vector<std::string>& notes) {
  const auto given =
      std::ranges::find_if(specs, [](const auto& spec) { return spec.weight > 0.0; });
  const auto missing = std::ranges::find_if(specs, [](const auto& spec) { return !spec.weight; });
  if (given == specs.end() || missing == specs.end()) return;
  notes.push_back(fmt::format(
      "source \"{}\" has no weight and so counts with its number of tokens, which leaves \"{}\" "
      "{:.2g}% of the samples; give every source a weight, or none",
      missing->name, given->name, 100 * sources[given - specs.begin()].weight));
}

}  // namespace

Dataset::Dataset(const DataSpec& spec)
    : sequence_length_(spec.sequence_length),
      vocab_size_(spec.vocab_size),
      order_key_(derive_key(spec.seed, "sample order")) {
  opened_ = open_sources(spec, notes_);
  start_token_ = align_document_starts(spec, opened_, notes_);
  reads_between_releases_ = reads_between_releases(opened_);
  const SplitRule rule = spec.validation_sources.empty() ? spec.split : SplitRule();
  for (size_t i = 0; i < spec.sources.size(); ++i) {
    held_.push_back(held_out(opened_[i], rule, sequence_length_ + 1));
  }
  const std::vector<RangeSet> untrained = withheld(held_, rule.kind);
  for (size_t i = 0; i < spec.sources.size(); ++i) {
    add_source(spec.sources[i], opened_[i], untrained[i]);
    if (!add_validation_set(spec.sources[i], opened_[i], held_[i]) && rule.fraction > 0) {
      notes_.push_back(fmt::format(
          "source \"{}\" is not validated: {:g}% of its {} tokens is less than a sample of {}",
          spec.sources[i].name, 100 * rule.fraction, format_count(opened_[i].tokens()),
          format_count(sequence_length_ + 1)));
    }
  }
  auto source = opened_.cbegin() + std::ssize(spec.sources);
  for (const SourceSpec& each : spec.validation_sources) {
    if (!add_validation_set(each, *source, merged({{0, source->tokens()}}))) {
      throw InputError(
          "validation source \"{}\" has {} tokens, and one sample takes {}; add text, or {} "
          "sequence_length",
          each.name, format_count(source->tokens()), format_count(sequence_length_ + 1),
          source->has_conversations() ? "lengthen" : "shorten");
    }
    ++source;
  }
  normalise_weights(sources_);
  normalise_weights(validation_sets_);
  note_mixed_weights(spec.sources, sources_, notes_);
}

Dataset::Dataset(Dataset&&) noexcept = default;
Dataset::~Dataset() = default;

// What each source may not train on: its own held-out part, and that of any source with which it
// shares a file. Under `end`, sources stay independent, as in Megatron-LM.
std::vector<RangeSet> Dataset::withheld(const std::vector<RangeSet>& held,
                                        SplitRule::Kind kind) const {
  if (kind == SplitRule::Kind::end) return held;
  RangesByFile by_file;
  for (size_t i = 0; i < held.size(); ++i) opened_[i].add_by_file(held[i], by_file);
  std::vector<RangeSet> ranges(held.size());
  for (size_t i = 0; i < held.size(); ++i) ranges[i] = opened_[i].own_ranges(by_file);
  return ranges;
}

std::optional<std::string> Dataset::source_with_leak(const std::vector<std::string>& earlier,
                                                     SplitRule rule,
                                                     int64_t sequence_length) const {
  const auto is_earlier = [&](size_t i) {
    return std::ranges::count(earlier, sources_[i].name) > 0;
  };
  std::vector<RangeSet> held(held_.size());
  for (size_t i = 0; i < held.size(); ++i) {
    if (is_earlier(i)) held[i] = held_out(opened_[i], rule, sequence_length + 1);
  }
  if (held == held_) return std::nullopt;
  const std::vector<RangeSet> before = withheld(held, rule.kind);
  const std::vector<RangeSet> now = withheld(held_, SplitRule::Kind::spread);
  for (size_t i = 0; i < held.size(); ++i) {
    std::vector<Range> either = before[i];
    either.insert(either.end(), now[i].begin(), now[i].end());
    if (is_earlier(i) && merged(either) != before[i]) return sources_[i].name;
  }
  return std::nullopt;
}

Dataset::Part Dataset::make_part(const std::string& owner, const TokenSource& source,
                                 RangeSet ranges) {
  if (!source.has_conversations())
    return {&source, SampleOrder(source, std::move(ranges), sequence_length_)};
  Packing packing(source, ranges, sequence_length_);
  if (packing.too_long() > 0) {
    notes_.push_back(
        fmt::format("{} leaves out {} of its {} conversations as longer than sequence_length = {}; "
                    "the longest needs {}",
                    owner, format_count(packing.too_long()), format_count(source.count()),
                    sequence_length_, packing.longest()));
  }
  return {&source, std::move(packing)};
}

void Dataset::add_source(const SourceSpec& spec, const TokenSource& source,
                         const RangeSet& untrained) {
  Part part = make_part(fmt::format("source \"{}\"", spec.name), source,
                        complement(untrained, source.tokens()));
  const SourceInfo info = part.describe(spec);
  const int64_t tokens = info.tokens;
  if (info.samples == 0 && spec.weight != 0.0) {
    const auto* packing = std::get_if<Packing>(&part.order);
    if (packing != nullptr && packing->too_long() > 0) throw InputError(notes_.back());
    throw InputError(
        "source \"{}\" has {} tokens to train on, and one sample takes {}; add text, shorten "
        "sequence_length{}",
        spec.name, format_count(tokens), format_count(sequence_length_ + 1),
        tokens < source.tokens() ? ", or hold out less" : ", or leave the source out");
  }
  sources_.push_back(info);
  training_parts_.push_back(std::move(part));
}

// False if it has no sample.
bool Dataset::add_validation_set(const SourceSpec& spec, const TokenSource& source, RangeSet part) {
  Part made = make_part(fmt::format("validating on \"{}\"", spec.name), source, std::move(part));
  const SourceInfo info = made.describe(spec);
  if (info.samples == 0) return false;
  validation_sets_.push_back(info);
  validation_parts_.push_back(std::move(made));
  return true;
}

bool Dataset::has_conversations() const {
  return std::ranges::any_of(opened_, &TokenSource::has_conversations);
}

const ChatFormat* Dataset::chat_format() const {
  for (const TokenSource& source : opened_) {
    for (const TokenFile& file : source.files()) {
      const auto& info = file.info();
      if (info && info->chat && !info->chat->chat_template.empty()) return &*info->chat;
    }
  }
  return nullptr;
}

std::optional<int32_t> Dataset::end_of_document() const {
  for (const TokenSource& source : opened_) {
    for (const TokenFile& file : source.files()) {
      if (file.info()) return file.info()->end_of_document;
    }
  }
  return std::nullopt;
}

void Dataset::read(int source, int64_t index, Sample& sample) const {
  const Part& part = training_parts_.at(source);
  const uint64_t key = derive_key(order_key_, sources_[source].name);
  fill(*part.source,
       std::visit([&](const auto& order) { return order.training_sample(key, index); }, part.order),
       sample);
}

void Dataset::read_validation(int set, int64_t index, Sample& sample) const {
  const Part& part = validation_parts_.at(set);
  fill(*part.source,
       std::visit([&](const auto& order) { return order.validation_sample(index); }, part.order),
       sample);
}

void Dataset::fill(const TokenSource& source, const std::vector<Range>& pieces,
                   Sample& sample) const {
  sample.tokens.resize(sequence_length_ + 1);
  sample.document_starts.clear();
  sample.targets.clear();
  if (++*reads_ % reads_between_releases_ == 0) release_pages();
  if (source.has_conversations()) return fill_with_conversations(source, pieces, sample);
  int64_t offset = 0;
  for (const Range piece : pieces) {
    if (offset < sequence_length_) sample.document_starts.push_back(static_cast<int32_t>(offset));
    source.read(piece.begin, std::span(sample.tokens).subspan(offset, piece.size()), vocab_size_);
    offset += piece.size();
  }
}

// A conversation's last token is only a target, so the next one's first takes its place.
void Dataset::fill_with_conversations(const TokenSource& source, const std::vector<Range>& pieces,
                                      Sample& sample) const {
  std::ranges::fill(sample.tokens, 0);
  for (const Range piece : pieces) {
    const auto ids = std::span(sample.tokens).subspan(sample.targets.size(), piece.size());
    sample.document_starts.push_back(static_cast<int32_t>(sample.targets.size()));
    source.read(piece.begin, ids, vocab_size_);
    const std::string_view learned = source.learned(piece);
    for (size_t i = 1; i < ids.size(); ++i) sample.targets.push_back(learned[i] != 0 ? ids[i] : -1);
  }
  if (std::ssize(sample.targets) == sequence_length_) return;
  sample.document_starts.push_back(static_cast<int32_t>(sample.targets.size()));
  sample.targets.resize(sequence_length_, -1);
}

void Dataset::release_pages() const {
  for (const TokenSource& source : opened_) {
    for (const TokenFile& file : source.files()) file.release_pages();
  }
}

}  // namespace triax::corpus
