// Reads the bodies of OpenAI's requests for completions. docs/serving.md lists the fields.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "model/chat/chat_template.h"
#include "model/infer/batcher.h"
#include "model/infer/generation_defaults.h"

namespace triax::app {

// What a client is told.
class ApiError : public Error {
 public:
  ApiError(int http_status, const std::string& message, std::string field = {},
           std::string short_code = {})
      : Error(message), status(http_status), param(std::move(field)), code(std::move(short_code)) {}

  int status;
  std::string param;
  std::string code;
};

struct ServedModel {
  std::string name;
  const model::StoredModel& stored;
  model::GenerationDefaults defaults;
  std::optional<model::ChatTemplate> chat;
  std::string why_no_chat;
  int64_t context = 0;
};

struct ApiRequest {
  bool is_chat = false;
  bool streams = false;
  bool streams_usage = false;
  bool echoes = false;
  std::vector<model::BatchRequest> choices;
};

// `seed` serves if the request has none. Throws ApiError.
ApiRequest read_api_request(std::string_view body, bool is_chat, const ServedModel& served,
                            uint64_t seed);

}  // namespace triax::app
