#include "app/serve/api_reply.h"

#include <ctime>
#include <ranges>
#include <utility>

#include "base/display.h"
#include "base/unicode.h"

namespace triax::app {
namespace {

using model::OrderedJson;

std::string dumped(const OrderedJson& json) {
  return json.dump(-1, ' ', false, OrderedJson::error_handler_t::replace);
}

std::string as_event(std::string_view data) { return fmt::format("data: {}\n\n", data); }

// A token that is only part of a character is spelled in escapes.
std::string token_text(std::string_view bytes) {
  if (!find_invalid_utf8(bytes)) return std::string(bytes);
  std::string text = "bytes:";
  for (const unsigned char byte : bytes) text += fmt::format("\\x{:02x}", byte);
  return text;
}

OrderedJson chat_entry(const model::TokenRating::Entry& entry, const model::Tokenizer& tokenizer) {
  const std::string_view bytes = tokenizer.token_bytes(entry.id);
  return {{"token", token_text(bytes)},
          {"logprob", entry.log_probability},
          {"bytes", std::vector<uint8_t>(bytes.begin(), bytes.end())}};
}

}  // namespace

std::string error_body(const ApiError& error) {
  const auto or_null = [](const std::string& text) {
    return text.empty() ? OrderedJson() : OrderedJson(text);
  };
  const char* type = error.status >= 500   ? "server_error"
                     : error.status == 429 ? "rate_limit_error"
                                           : "invalid_request_error";
  return dumped({{"error",
                  {{"message", error.what()},
                   {"type", type},
                   {"param", or_null(error.param)},
                   {"code", or_null(error.code)}}}});
}

std::string models_body(const ServedModel& served, bool as_list) {
  const OrderedJson entry = {{"id", served.name},
                             {"object", "model"},
                             {"created", 0},
                             {"owned_by", "triax"},
                             {"max_model_len", served.context}};
  return dumped(as_list ? OrderedJson{{"object", "list"}, {"data", OrderedJson::array({entry})}}
                        : entry);
}

ApiReply::ApiReply(ApiRequest request, const ServedModel& served, uint64_t id)
    : request_(std::move(request)),
      served_(served),
      choices_(request_.choices.size()),
      open_choices_(std::ssize(choices_)) {
  const char* chat_object = request_.streams ? "chat.completion.chunk" : "chat.completion";
  header_ = {{"id", fmt::format("{}cmpl-{:016x}", request_.is_chat ? "chat" : "", id)},
             {"object", request_.is_chat ? chat_object : "text_completion"},
             {"created", std::time(nullptr)},
             {"model", served.name}};
}

std::string ApiReply::add(const model::BatchUpdate& update) {
  Choice& choice = choices_[update.request];
  const bool is_first = !std::exchange(choice.has_begun, true);
  if (is_first && request_.echoes) begin(update, choice);
  choice.text += update.text;
  choice.ending = update.ending;
  if (update.token) ++completion_tokens_;
  if (update.token && request_.choices[update.request].alternatives >= 0) {
    add_rating(update.token->chosen.id, &*update.token, choice);
  }
  if (update.ending) --open_choices_;

  if (!request_.streams) {
    if (!is_complete()) return {};
    OrderedJson all;
    for (int64_t index = 0; index < std::ssize(choices_); ++index)
      all.push_back(take_json(index, true));
    return envelope(std::move(all), true);
  }
  if (!is_first && choice.text.empty() && choice.ratings.is_null() && !choice.ending) return {};
  std::string events =
      as_event(envelope(OrderedJson::array({take_json(update.request, is_first)}), false));
  if (is_complete() && request_.streams_usage)
    events += as_event(envelope(OrderedJson::array(), true));
  return is_complete() ? events + as_event("[DONE]") : events;
}

void ApiReply::begin(const model::BatchUpdate& update, Choice& choice) const {
  const model::BatchRequest& asked = request_.choices[update.request];
  const model::Tokenizer& tokenizer = served_.stored.tokenizer;
  const size_t first = asked.prompt[0] == served_.stored.special.start ? 1 : 0;
  std::string bytes;
  for (size_t i = 0; i < asked.prompt.size(); ++i) {
    const int32_t id = asked.prompt[i];
    if (i >= first) bytes += i == first ? tokenizer.opening_bytes(id) : tokenizer.token_bytes(id);
    if (asked.rates_prompt) add_rating(id, i > 0 ? &update.prompt_ratings[i - 1] : nullptr, choice);
    if (asked.rates_prompt && i <= first) choice.offset = count_characters(bytes);
  }
  choice.text = to_valid_utf8(bytes);
}

// A prompt's first token has no rating.
void ApiReply::add_rating(int32_t id, const model::TokenRating* rating, Choice& choice) const {
  const model::Tokenizer& tokenizer = served_.stored.tokenizer;
  if (request_.is_chat && rating != nullptr) {
    OrderedJson entry = chat_entry(rating->chosen, tokenizer);
    OrderedJson& likeliest = entry["top_logprobs"] = OrderedJson::array();
    for (const auto& other : rating->likeliest) likeliest.push_back(chat_entry(other, tokenizer));
    choice.ratings["content"].push_back(std::move(entry));
    return;
  }
  const std::string text = token_text(tokenizer.token_bytes(id));
  OrderedJson likeliest;
  if (rating != nullptr) {
    // From the least likely up, since several tokens may have one text.
    likeliest[text] = rating->chosen.log_probability;
    for (const auto& other : std::views::reverse(rating->likeliest)) {
      likeliest[token_text(tokenizer.token_bytes(other.id))] = other.log_probability;
    }
  }
  choice.ratings["tokens"].push_back(text);
  choice.ratings["token_logprobs"].push_back(rating ? OrderedJson(rating->chosen.log_probability)
                                                    : OrderedJson());
  choice.ratings["top_logprobs"].push_back(std::move(likeliest));
  choice.ratings["text_offset"].push_back(choice.offset);
  choice.offset += count_characters(tokenizer.token_bytes(id));
}

OrderedJson ApiReply::take_json(int64_t index, bool is_first) {
  Choice& choice = choices_[index];
  OrderedJson json = {{"index", index}};
  if (request_.is_chat) {
    OrderedJson& message = json[request_.streams ? "delta" : "message"];
    if (is_first) message["role"] = "assistant";
    message["content"] = std::exchange(choice.text, {});
  } else {
    json["text"] = std::exchange(choice.text, {});
  }
  json["logprobs"] = std::exchange(choice.ratings, nullptr);
  json["finish_reason"] = nullptr;
  if (choice.ending)
    json["finish_reason"] =
        choice.ending == model::Continuation::Ending::max_tokens ? "length" : "stop";
  return json;
}

std::string ApiReply::envelope(OrderedJson choices, bool with_usage) const {
  OrderedJson json = header_;
  json["choices"] = std::move(choices);
  if (!with_usage) return dumped(json);
  int64_t prompt_tokens = 0;
  for (const model::BatchRequest& asked : request_.choices)
    prompt_tokens += asked.sample == 0 ? std::ssize(asked.prompt) : 0;
  json["usage"] = {{"prompt_tokens", prompt_tokens},
                   {"completion_tokens", completion_tokens_},
                   {"total_tokens", prompt_tokens + completion_tokens_}};
  return dumped(json);
}

}  // namespace triax::app
