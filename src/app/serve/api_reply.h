// Writes OpenAI's replies, whole or as a stream of events.
#pragma once

#include <string>
#include <vector>

#include "app/serve/api_request.h"

namespace triax::app {

std::string error_body(const ApiError& error);
std::string models_body(const ServedModel& served, bool as_list);

class ApiReply {
 public:
  // The updates will name the request's choices by their indices.
  ApiReply(ApiRequest request, const ServedModel& served, uint64_t id);

  // Gives the bytes to send now, which end the reply once every choice has ended.
  std::string add(const model::BatchUpdate& update);
  bool is_complete() const { return open_choices_ == 0; }

 private:
  // What a choice has not yet sent.
  struct Choice {
    bool has_begun = false;
    std::string text;
    model::OrderedJson ratings;
    int64_t offset = 0;  // of the next token, in characters
    std::optional<model::Continuation::Ending> ending;
  };

  void begin(const model::BatchUpdate& update, Choice& choice) const;
  void add_rating(int32_t id, const model::TokenRating* rating, Choice& choice) const;
  model::OrderedJson take_json(int64_t index, bool is_first);
  std::string envelope(model::OrderedJson choices, bool with_usage) const;

  ApiRequest request_;
  const ServedModel& served_;
  model::OrderedJson header_;
  std::vector<Choice> choices_;
  int64_t open_choices_;
  int64_t completion_tokens_ = 0;
};

}  // namespace triax::app
