// The HTTP side of triax serve: OpenAI's routes for models, completions and chat.
#pragma once

#include <memory>
#include <string>

#include "app/serve/api_request.h"
#include "app/serve/dispatcher.h"

namespace triax::app {

struct ServerSettings {
  std::string host;
  int port = 0;               // 0 for any that is free
  std::string key;            // empty for none
  int64_t most_requests = 0;  // the dispatcher's
};

// Answers on threads of its own for as long as it exists.
class ApiServer {
 public:
  // Throws InputError if it cannot listen there.
  ApiServer(const ServerSettings& settings, const ServedModel& served, Dispatcher& dispatcher);
  ~ApiServer();

  std::string url() const;

 private:
  class Routes;
  std::unique_ptr<Routes> routes_;
};

}  // namespace triax::app
