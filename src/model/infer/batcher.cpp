#include "model/infer/batcher.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <numeric>
#include <utility>

#include "base/error.h"

namespace triax::model {
namespace {

// A prompt is read in runs, between which the other requests go on.
constexpr int64_t prompt_run_tokens = 512;
constexpr int64_t rated_run_tokens = 128;  // each of which has logits

TokenRating rating_of(int32_t token, std::span<const float> logits, int64_t alternatives) {
  if (alternatives < 0) return {{token}};
  const float largest = std::ranges::max(logits);
  double sum = 0;
  for (const float logit : logits) sum += std::exp(logit - largest);
  const double offset = largest + std::log(sum);
  if (!std::isfinite(offset)) throw Error(diverged_message);
  TokenRating rating{{token, logits[token] - offset}};
  std::vector<int32_t> ids(logits.size());
  std::iota(ids.begin(), ids.end(), 0);
  const auto end = ids.begin() + std::min(alternatives, std::ssize(ids));
  std::ranges::partial_sort(ids, end, {}, [&](int32_t id) { return std::pair(-logits[id], id); });
  for (auto id = ids.begin(); id != end; ++id)
    rating.likeliest.push_back({*id, logits[*id] - offset});
  return rating;
}

void measure_steps(const ForwardPass& pass, BatcherSize size) {
  Decoder decoder(pass, size.sequences, size.context, rated_run_tokens);
  runtime::Arena& arena = pass.context.arena;
  const int64_t lasting = arena.high_water();
  decoder.feed(std::vector<int32_t>(size.sequences));
  decoder.clear();
  decoder.feed({0, 1}, std::vector<int32_t>(std::min(size.context, prompt_run_tokens)));
  // Runs of other lengths leave other gaps between their buffers.
  arena.take(DType::int8, 3, arena.high_water() - lasting + (1 << 16));
}

}  // namespace

struct Batcher::Slot {
  Slot(BatchRequest given, const Tokenizer& tokenizer)
      : request(std::move(given)),
        history(request.prompt),
        text(tokenizer, request.stop_tokens, request.prompt, request.options) {}

  int64_t drawn() const { return std::ssize(history) - std::ssize(request.prompt); }

  BatchRequest request;
  std::vector<int32_t> history;
  SampleText text;
  std::vector<TokenRating> prompt_ratings;
};

Batcher::Batcher(const ForwardPass& pass, const Tokenizer& tokenizer, BatcherSize size)
    : pass_(pass),
      tokenizer_(tokenizer),
      size_(size),
      decoder_(pass, size.sequences, size.context, rated_run_tokens),
      drawer_(tokenizer, pass.context.model.vocab) {}

Batcher::~Batcher() = default;

void Batcher::add(BatchRequest request) {
  const int64_t room = size_.context - std::ssize(request.prompt);
  ensure(!request.prompt.empty() && room >= 0, "a prompt is not empty, and fits the context");
  request.options.max_tokens =
      std::min(request.options.max_tokens, room + 1);  // the last is not fed
  waiting_.push_back(std::move(request));
}

void Batcher::cancel(int64_t id) {
  std::erase_if(waiting_, [&](const BatchRequest& request) { return request.id == id; });
  const auto found =
      std::ranges::find(slots_, id, [](const auto& slot) { return slot->request.id; });
  if (found != slots_.end()) remove(found - slots_.begin());
}

bool Batcher::has_reader() const { return !slots_.empty() && slots_.back()->drawn() == 0; }

std::vector<BatchUpdate> Batcher::step() {
  std::vector<BatchUpdate> updates;
  for (int64_t tokens = 0; tokens < prompt_run_tokens;) {
    if (!has_reader()) admit();
    if (!has_reader()) break;
    tokens += read_prompt(updates);
  }
  const Range active{0, decoding()};
  if (active.empty()) return updates;
  std::vector<int32_t> latest(active.end);
  for (int64_t i = 0; i < active.end; ++i) latest[i] = slots_[i]->history.back();
  decoder_.feed(active, latest);
  computed_tokens_ += active.size();
  draw(active, 0, updates);
  return updates;
}

void Batcher::admit() {
  if (waiting_.empty() || std::ssize(slots_) == size_.sequences) return;
  const BatchRequest& request =
      slots_.emplace_back(std::make_unique<Slot>(std::move(waiting_.front()), tokenizer_))->request;
  waiting_.pop_front();
  const int64_t index = std::ssize(slots_) - 1;
  const bool reuses = request.reuses_cache && !request.rates_prompt;
  const auto reusable = std::span(request.prompt).first(reuses ? request.prompt.size() - 1 : 0);
  const auto shared_with = [&](std::span<const int32_t> cached) {
    return std::ranges::mismatch(reusable, cached).in1 - reusable.begin();
  };
  int64_t shared = shared_with(left_in_cache_);
  int64_t source = index;
  for (int64_t other = 0; other < index; ++other) {
    const int64_t more =
        std::min<int64_t>(shared_with(slots_[other]->history), decoder_.filled_positions(other));
    if (more <= shared) continue;
    shared = more;
    source = other;
  }
  if (source != index) decoder_.copy(source, index, shared);
  decoder_.shorten(index, shared);
  left_in_cache_.clear();
}

int64_t Batcher::read_prompt(std::vector<BatchUpdate>& updates) {
  const int64_t index = std::ssize(slots_) - 1;
  Slot& slot = *slots_.back();
  const BatchRequest& request = slot.request;
  const auto rest = std::span(request.prompt).subspan(decoder_.filled_positions(index));
  const int64_t count =
      std::min(std::ssize(rest), request.rates_prompt ? rated_run_tokens : prompt_run_tokens);
  decoder_.feed({index, index + 1}, rest.first(count), request.rates_prompt);
  computed_tokens_ += count;
  if (request.rates_prompt) {
    const auto rate = [&](int64_t row, std::span<float> logits) {
      return rating_of(rest[row + 1], logits, request.alternatives);
    };
    std::ranges::move(rate_rows({0, std::min(count, std::ssize(rest) - 1)}, rate),
                      std::back_inserter(slot.prompt_ratings));
  }
  if (count < std::ssize(rest)) return count;
  if (request.options.max_tokens > 0) {
    draw({index, index + 1}, request.rates_prompt ? count - 1 : 0, updates);
  } else {
    updates.push_back(
        {request.id, std::move(slot.prompt_ratings), {}, {}, Continuation::Ending::max_tokens});
    remove(index);
  }
  return count;
}

void Batcher::draw(Range slots, int64_t first_row, std::vector<BatchUpdate>& updates) {
  const std::vector<TokenRating> drawn =
      rate_rows({first_row, first_row + slots.size()}, [&](int64_t row, std::span<float> logits) {
        const Slot& slot = *slots_[slots.begin + row - first_row];
        const BatchRequest& request = slot.request;
        std::vector<float> changed(logits.begin(), logits.end());
        const int32_t token =
            drawer_.draw(changed, slot.history, request.options, request.sample, slot.drawn());
        return rating_of(token, logits, request.alternatives);
      });
  // From the last down, since a removal moves only later slots.
  for (int64_t index = slots.end; index-- > slots.begin;) {
    Slot& slot = *slots_[index];
    const TokenRating& token = drawn[index - slots.begin];
    slot.history.push_back(token.chosen.id);
    updates.push_back({slot.request.id, std::exchange(slot.prompt_ratings, {}), token,
                       slot.text.add(token.chosen.id)});
    if (!slot.text.ended()) continue;
    updates.back().ending = slot.text.result().ending;
    remove(index);
  }
}

std::vector<TokenRating> Batcher::rate_rows(
    Range rows, const std::function<TokenRating(int64_t, std::span<float>)>& rate) {
  std::vector<float> logits = decoder_.logits(rows);
  const int64_t vocab = pass_.context.model.vocab;
  std::vector<double> flat;  // for each row: a count of entries, and then their two members
  for (int64_t i = 0; i < std::ssize(logits) / vocab; ++i) {
    TokenRating rating = rate(rows.begin + i, {&logits[i * vocab], static_cast<size_t>(vocab)});
    flat.push_back(static_cast<double>(rating.likeliest.size() + 1));
    rating.likeliest.push_back(rating.chosen);
    for (const auto [id, odds] : rating.likeliest)
      flat.insert(flat.end(), {static_cast<double>(id), odds});
  }
  flat = runtime::concatenate_over(pass_.mesh.group(runtime::Axis::pipeline), flat);
  std::vector<TokenRating> ratings;
  for (auto next = flat.begin(); next != flat.end();) {
    TokenRating& rating = ratings.emplace_back();
    for (auto count = static_cast<int64_t>(*next++); count > 0; --count, next += 2) {
      rating.likeliest.push_back({static_cast<int32_t>(next[0]), next[1]});
    }
    rating.chosen = rating.likeliest.back();
    rating.likeliest.pop_back();
  }
  return ratings;
}

// The decoding sequences stay side by side, with any reader after them.
void Batcher::remove(int64_t index) {
  const int64_t last = std::ssize(slots_) - 1;
  left_in_cache_ = slots_[index]->history;
  left_in_cache_.resize(index == last ? decoder_.filled_positions(index) : 0);
  for (const int64_t moved : {decoding() - 1, last}) {
    if (moved <= index) continue;
    decoder_.copy(moved, index);
    std::swap(slots_[moved], slots_[index]);
    index = moved;
  }
  slots_.pop_back();
}

std::unique_ptr<Batcher> start_batcher(LoadedModel& model, const Tokenizer& tokenizer,
                                       BatcherSize size, std::string_view remedy) {
  const auto measure = [&](const ForwardPass& pass) { measure_steps(pass, size); };
  return std::make_unique<Batcher>(model.prepare(measure, remedy), tokenizer, size);
}

}  // namespace triax::model
