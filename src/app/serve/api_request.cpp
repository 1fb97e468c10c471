#include "app/serve/api_request.h"

#include <algorithm>
#include <cmath>

#include "base/display.h"
#include "model/infer/generate.h"

namespace triax::app {
namespace {

using model::OrderedJson;

constexpr int64_t most_choices = 1024;  // over all prompts
constexpr int64_t most_alternatives = 20;
constexpr size_t most_stop_strings = 64;
constexpr size_t longest_stop_string = 1024;

[[noreturn]] void refuse_field(const std::string& key, std::string_view cause,
                               const char* code = "") {
  throw ApiError(400, fmt::format("\"{}\" {}", printable(key), cause), printable(key), code);
}

// Each field is taken once, so that what is left can be refused. Null counts as absent.
class Fields {
 public:
  explicit Fields(OrderedJson object) : left_(std::move(object)) {}

  OrderedJson take(const std::string& key) {
    OrderedJson value = std::move(left_[key]);
    left_.erase(key);
    return value;
  }

  std::optional<double> number(const std::string& key, double least, double most) {
    const OrderedJson value = take(key);
    if (value.is_null()) return std::nullopt;
    if (value.is_number() && value.get<double>() >= least && value.get<double>() <= most)
      return value.get<double>();
    refuse_field(key, fmt::format("must be a number from {} to {}", least, most));
  }

  std::optional<int64_t> integer(const std::string& key, int64_t least, int64_t most = INT32_MAX) {
    const std::optional<double> value =
        number(key, static_cast<double>(least), static_cast<double>(most));
    if (value && *value != std::floor(*value)) refuse_field(key, "must be a whole number");
    return value ? std::optional(static_cast<int64_t>(*value)) : std::nullopt;
  }

  bool boolean(const std::string& key) {
    const OrderedJson value = take(key);
    if (!value.is_null() && !value.is_boolean()) refuse_field(key, "must be true or false");
    return value == true;
  }

  // But for those that change no answer, or have a value that does not.
  void refuse_the_rest() {
    for (const char* key : {"model", "user", "metadata", "store", "service_tier",
                            "parallel_tool_calls", "safety_identifier", "prompt_cache_key"}) {
      take(key);
    }
    static const OrderedJson neutral = OrderedJson::parse(R"({
        "frequency_penalty": [0], "presence_penalty": [0], "best_of": [1], "logit_bias": [{}], "suffix": [""],
        "tools": [[]], "functions": [[]], "tool_choice": ["none", "auto"], "function_call": ["none", "auto"],
        "response_format": [{"type": "text"}], "modalities": [["text"]]})");
    for (const auto& [key, value] : left_.items()) {
      if (value.is_null() || (neutral.contains(key) &&
                              std::count(neutral[key].begin(), neutral[key].end(), value) > 0))
        continue;
      refuse_field(key, "is not supported; leave it out", "unsupported_parameter");
    }
  }

 private:
  OrderedJson left_;
};

std::vector<std::string> read_stop_strings(const OrderedJson& given) {
  std::vector<std::string> stops;
  for (const OrderedJson& stop : given) {
    if (given.is_object() || !stop.is_string() || given.size() > most_stop_strings ||
        stop.get_ref<const std::string&>().size() > longest_stop_string) {
      refuse_field("stop", "must be a string or a list of up to 64, each of up to 1,024 bytes");
    }
    if (auto text = stop.get<std::string>(); !text.empty()) stops.push_back(std::move(text));
  }
  return stops;
}

model::GenerateOptions read_options(Fields& fields, bool is_chat, const ServedModel& served,
                                    uint64_t seed) {
  model::SamplingChoices choices{
      .max_tokens = fields.integer("max_tokens", is_chat ? 1 : 0),
      .temperature = fields.number("temperature", 0, 1000),
      .top_k = fields.integer("top_k", -1),
      .top_p = fields.number("top_p", 0, 1),
      .min_p = fields.number("min_p", 0, 1),
      .repetition_penalty = fields.number("repetition_penalty", 0.01, 100)};
  if (const auto most = fields.integer("max_completion_tokens", 1)) choices.max_tokens = most;
  if (!choices.max_tokens) choices.max_tokens = is_chat ? served.context : 16;
  model::GenerateOptions options = model::choose_options(choices, served.defaults);
  const OrderedJson given = fields.take("seed");
  if (!given.is_null() && !given.is_number_integer())
    refuse_field("seed", "must be a whole number");
  options.seed = given.is_null() ? seed : given.get<uint64_t>();
  options.stop_strings = read_stop_strings(fields.take("stop"));
  options.opens_text = is_chat;
  return options;
}

std::vector<int32_t> read_prompt(const OrderedJson& prompt, const model::StoredModel& stored) {
  if (prompt.is_string()) return model::encode_prompt(prompt.get<std::string>(), stored, true);
  if (!prompt.is_array() || prompt.empty())
    throw InputError("it must be text or token ids, or a list of either");
  std::vector<int32_t> ids;
  for (const OrderedJson& id : prompt) {
    if (!id.is_number_unsigned() ||
        id.get<uint64_t>() >= static_cast<uint64_t>(stored.config.vocab)) {
      throw InputError("{} is not a token id below {}", printable(id.dump()), stored.config.vocab);
    }
    ids.push_back(id.get<int32_t>());
  }
  return ids;
}

std::vector<std::vector<int32_t>> read_prompts(const OrderedJson& given,
                                               const model::StoredModel& stored) {
  if (!given.is_array() || given.empty() || given[0].is_number())
    return {read_prompt(given, stored)};
  if (std::ssize(given) > most_choices)
    throw InputError("it has more than the limit of 1,024 prompts");
  std::vector<std::vector<int32_t>> prompts;
  for (const OrderedJson& prompt : given) prompts.push_back(read_prompt(prompt, stored));
  return prompts;
}

std::vector<int32_t> read_chat_prompt(Fields& fields, const ServedModel& served) {
  if (!served.chat) throw ApiError(400, served.why_no_chat, "messages");
  const OrderedJson messages = fields.take("messages");
  if (!messages.is_array() || messages.empty())
    throw InputError("it must be a list that is not empty");
  model::Conversation conversation;
  for (const OrderedJson& message : messages) conversation.add(message);
  if (OrderedJson variables = fields.take("chat_template_kwargs"); !variables.is_null()) {
    if (!variables.is_object()) refuse_field("chat_template_kwargs", "must be an object");
    conversation.variables = std::move(variables);
  }
  model::Encoder encoder(served.stored.tokenizer);
  return served.chat->prompt(conversation, encoder);
}

std::vector<std::vector<int32_t>> read_checked_prompts(Fields& fields, bool is_chat,
                                                       const ServedModel& served) {
  const char* key = is_chat ? "messages" : "prompt";
  std::vector<std::vector<int32_t>> prompts;
  try {
    prompts = is_chat ? std::vector<std::vector<int32_t>>{read_chat_prompt(fields, served)}
                      : read_prompts(fields.take(key), served.stored);
  } catch (const InputError& error) {
    refuse_field(key, fmt::format("is refused: {}", error.what()));
  }
  for (const std::vector<int32_t>& prompt : prompts) {
    if (prompt.empty()) refuse_field(key, "makes no tokens");
    if (std::ssize(prompt) <= served.context) continue;
    refuse_field(key,
                 fmt::format("makes {} tokens, and the server's context has {}", prompt.size(),
                             served.context),
                 "context_length_exceeded");
  }
  return prompts;
}

int64_t read_alternatives(Fields& fields, bool is_chat) {
  if (!is_chat) return fields.integer("logprobs", 0, most_alternatives).value_or(-1);
  const int64_t count = fields.integer("top_logprobs", 0, most_alternatives).value_or(0);
  if (fields.boolean("logprobs")) return count;
  if (count > 0) refuse_field("top_logprobs", "needs \"logprobs\": true");
  return -1;
}

OrderedJson parse_body(std::string_view body) {
  try {
    return model::parse_object(body);
  } catch (const InputError& error) {
    throw ApiError(400, fmt::format("the body is refused: {}", error.what()));
  }
}

}  // namespace

ApiRequest read_api_request(std::string_view body, bool is_chat, const ServedModel& served,
                            uint64_t seed) {
  Fields fields(parse_body(body));
  const OrderedJson stream_options = fields.take("stream_options");
  ApiRequest request{.is_chat = is_chat,
                     .streams = fields.boolean("stream"),
                     .streams_usage = stream_options.contains("include_usage") &&
                                      stream_options["include_usage"] == true,
                     .echoes = !is_chat && fields.boolean("echo")};
  model::BatchRequest choice{.options = read_options(fields, is_chat, served, seed),
                             .stop_tokens = served.stored.special.stops,
                             .alternatives = read_alternatives(fields, is_chat)};
  choice.rates_prompt = request.echoes && choice.alternatives >= 0;
  const std::vector<std::vector<int32_t>> prompts = read_checked_prompts(fields, is_chat, served);
  if (is_chat) choice.stop_tokens = served.chat->stops();
  const int64_t samples =
      fields.integer("n", 1, std::min<int64_t>(128, most_choices / std::ssize(prompts)))
          .value_or(1);
  fields.refuse_the_rest();
  for (const std::vector<int32_t>& prompt : prompts) {
    choice.prompt = prompt;
    for (choice.sample = 0; choice.sample < samples; ++choice.sample)
      request.choices.push_back(choice);
  }
  return request;
}

}  // namespace triax::app
