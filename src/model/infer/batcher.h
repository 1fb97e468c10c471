// Generates for requests that come and go, all of which share each decoding step. A request gets
// the same tokens whatever runs beside it.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "model/infer/decoder.h"
#include "model/infer/loaded_model.h"
#include "model/infer/sample_text.h"

namespace triax::model {

struct BatchRequest {
  int64_t id = 0;
  std::vector<int32_t> prompt;  // not empty, and within the context
  GenerateOptions options;      // its max_tokens may be 0, and is cut to the context
  int64_t sample = 0;           // the index on which its draws depend
  std::vector<int32_t> stop_tokens;
  // If not negative, tokens are rated, each beside this many of the likeliest.
  int64_t alternatives = -1;
  bool rates_prompt = false;  // from its second token on
  // Starts from what another request has cached, which may change the last bits of logits.
  bool reuses_cache = false;
};

// The model's own log-probabilities, before any temperature or penalty.
struct TokenRating {
  struct Entry {
    int32_t id = 0;
    double log_probability = 0;
  };

  Entry chosen;
  std::vector<Entry> likeliest;  // in falling order
};

struct BatchUpdate {
  int64_t request = 0;
  std::vector<TokenRating> prompt_ratings;  // all of them, in the first update
  std::optional<TokenRating> token;         // that was drawn, even if it is a stop token
  std::string text;
  std::optional<Continuation::Ending> ending;
};

struct BatcherSize {
  int64_t sequences = 1;
  int64_t context = 0;  // tokens of each, at which the model is not yet long (ModelConfig::is_long)
};

// All ranks of one copy of the model make the same calls, and get the same updates.
class Batcher {
 public:
  Batcher(const ForwardPass& pass, const Tokenizer& tokenizer, BatcherSize size);
  ~Batcher();

  void add(BatchRequest request);
  void cancel(int64_t id);
  bool is_idle() const { return slots_.empty() && waiting_.empty(); }

  // Reads some of the prompts that wait, and draws a token for each request that is past its own.
  std::vector<BatchUpdate> step();

  int64_t computed_tokens() const { return computed_tokens_; }

 private:
  struct Slot;

  bool has_reader() const;
  int64_t decoding() const { return std::ssize(slots_) - (has_reader() ? 1 : 0); }
  void admit();
  // Gives the number of tokens.
  int64_t read_prompt(std::vector<BatchUpdate>& updates);
  void draw(Range slots, int64_t first_row, std::vector<BatchUpdate>& updates);
  // Collective: what `rate` gives on the last stage for these rows of the logits.
  std::vector<TokenRating> rate_rows(
      Range rows, const std::function<TokenRating(int64_t, std::span<float>)>& rate);
  void remove(int64_t index);

  ForwardPass pass_;
  const Tokenizer& tokenizer_;
  BatcherSize size_;
  Decoder decoder_;
  TokenDrawer drawer_;
  // By the decoder's sequence. Only the last may still be reading its prompt.
  std::vector<std::unique_ptr<Slot>> slots_;
  std::deque<BatchRequest> waiting_;
  std::vector<int32_t> left_in_cache_;  // of the first free sequence
  int64_t computed_tokens_ = 0;
};

// Collective. Reserves all the memory that any steps will need. The model must do nothing else
// while the batcher exists.
std::unique_ptr<Batcher> start_batcher(LoadedModel& model, const Tokenizer& tokenizer,
                                       BatcherSize size,
                                       std::string_view remedy = "a shorter --context");

}  // namespace triax::model
