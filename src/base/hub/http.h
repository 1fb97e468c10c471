// Reaching the Hugging Face Hub: where it and its cache are, and HTTP requests through libcurl.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "base/files.h"

namespace triax {

struct HubSettings {
  // From the variables that huggingface_hub reads.
  static HubSettings from_environment();

  Path cache;
  std::string endpoint = "https://huggingface.co";
  std::string token;
  bool offline = false;
  double answer_seconds = 10;  // the wait for a small answer
  double stall_seconds = 30;   // the wait for a download that makes no progress
  double retry_seconds = 1;    // the first pause after a failure; each one after is twice as long
};

struct HttpRequest {
  std::string path;  // after the endpoint
  // Takes the body of a success, with each part's place in the whole. Without it, the request is a
  // HEAD, which ends at a redirect to another host once the file's hash and size are known.
  std::function<void(int64_t offset, std::string_view bytes)> receive;
  int64_t first_byte = 0;  // a server may ignore it
  double patience_seconds = 0;
};

struct HttpAnswer {
  long status = 0;                             // 0 if none came
  std::map<std::string, std::string> headers;  // by their names in lower case
  std::string failure;                         // empty on success
  bool may_pass = false;                       // the failure is of a kind worth another try
  double retry_after = 0;                      // the seconds that the server asks to wait

  std::string header(const std::string& name) const;  // empty if absent
};

// For one thread. It keeps connections open, and gives the token to the endpoint's host alone.
class HttpClient {
 public:
  explicit HttpClient(const HubSettings& settings);
  ~HttpClient();

  // Follows redirects, and keeps the X-Linked headers that they had. A token that is refused is
  // dropped if the request succeeds without it. What `receive` throws is passed on.
  HttpAnswer send(const HttpRequest& request);

 private:
  struct Curl;
  struct Transfer;

  HttpAnswer follow_redirects(const HttpRequest& request);
  HttpAnswer send_to(const std::string& url, const HttpRequest& request);
  bool is_endpoint(const std::string& url) const;

  HubSettings settings_;
  std::unique_ptr<Curl> curl_;
};

std::string percent_encode(std::string_view text);

}  // namespace triax
