// A run's sources of tokens, split into training and validation and served as samples.
// docs/data.md states the split and the order, on which stored runs rely.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/arithmetic.h"
#include "base/fields.h"
#include "corpus/tokens/split.h"
#include "corpus/tokens/token_file.h"

namespace triax::corpus {

class TokenSource;

struct SourceSpec {
  std::string name;
  std::vector<Path> paths;       // prefixes, either file of a pair, folders, or globs of these
  std::optional<double> weight;  // its number of tokens, unless given
};

inline void fields(FieldVisitor& visit, SourceSpec& c) {
  visit("name", c.name, required());
  visit("paths", c.paths, required());
  visit("weight", c.weight, at_least(0));
}

struct DataSpec {
  std::vector<SourceSpec> sources;
  SplitRule split;                             // of each source, if there are no validation_sources
  std::vector<SourceSpec> validation_sources;  // used whole
  int64_t sequence_length = 0;
  uint64_t seed = 0;
  int64_t vocab_size = 0;
  std::string tokenizer_hash;
  std::optional<int32_t> start_token;  // goes before every document, whatever the files have
  // For a new model: documents get a start token only if some file has one. `start_token` is then
  // the one to look for in files that do not say.
  bool start_follows_files = false;
};

struct Sample {
  // sequence_length + 1 ids: all but the last are the inputs, all but the first the targets.
  std::vector<int32_t> tokens;
  // Where each document's piece starts among the inputs: rising, from 0, below sequence_length.
  std::vector<int32_t> document_starts;
  // Only of conversations, and then in place of those above: each input's target, or -1 if that is
  // not learned. Any padding follows the last conversation, as a document of its own.
  std::vector<int32_t> targets;
};

struct SourceInfo {
  std::string name;
  double weight = 0;  // the weights of a list add up to 1
  int64_t tokens = 0;
  int64_t samples = 0;      // in one epoch
  std::string fingerprint;  // of the content of all its files, wherever they lie
};

// Immutable, so ranks that are threads share one. A bad spec or file is an InputError. Opening
// checks for about a second, and the rest of each file is checked as it is read.
class Dataset {
 public:
  explicit Dataset(const DataSpec& spec);
  Dataset(Dataset&&) noexcept;
  ~Dataset();

  // Things that the user should know, to be shown once.
  const std::vector<std::string>& notes() const { return notes_; }

  // The training part of each source, in the spec's order.
  const std::vector<SourceInfo>& sources() const { return sources_; }

  // The validation sources, or else the held-out parts. Each has at least one sample.
  const std::vector<SourceInfo>& validation_sets() const { return validation_sets_; }

  // The first of the `earlier` sources that now has validation text which a run with `rule` and
  // `sequence_length` trained on. Those sources must still have the content that they had then.
  std::optional<std::string> source_with_leak(const std::vector<std::string>& earlier,
                                              SplitRule rule, int64_t sequence_length) const;

  // The token before each document, as samples have it.
  std::optional<int32_t> start_token() const { return start_token_; }

  // The token after each document, by the first file that says.
  std::optional<int32_t> end_of_document() const;

  bool has_conversations() const;
  // Null unless conversations were rendered with a template.
  const ChatFormat* chat_format() const;

  // Any index from 0 on: every sources()[source].samples of them make an epoch.
  void read(int source, int64_t index, Sample& sample) const;

  // `index` is below validation_sets()[set].samples. The order is the same for every seed, and the
  // first few samples already come from all over the set.
  void read_validation(int set, int64_t index, Sample& sample) const;

 private:
  struct Part;

  std::vector<RangeSet> withheld(const std::vector<RangeSet>& held, SplitRule::Kind kind) const;
  void add_source(const SourceSpec& spec, const TokenSource& source, const RangeSet& untrained);
  bool add_validation_set(const SourceSpec& spec, const TokenSource& source, RangeSet part);
  Part make_part(const std::string& owner, const TokenSource& source, RangeSet ranges);
  void fill_with_conversations(const TokenSource& source, const std::vector<Range>& pieces,
                               Sample& sample) const;
  void release_pages() const;
  void fill(const TokenSource& source, const std::vector<Range>& pieces, Sample& sample) const;

  int64_t sequence_length_;
  int64_t vocab_size_;
  uint64_t order_key_;
  std::optional<int32_t> start_token_;
  std::vector<std::string> notes_;
  std::vector<SourceInfo> sources_;
  std::vector<SourceInfo> validation_sets_;
  std::vector<Part> training_parts_;
  std::vector<Part> validation_parts_;
  std::vector<TokenSource> opened_;
  std::vector<RangeSet> held_;  // of each source
  int64_t reads_between_releases_ = 0;
  std::unique_ptr<std::atomic<int64_t>> reads_ = std::make_unique<std::atomic<int64_t>>(0);
};

}  // namespace triax::corpus
