#include "base/hub/http.h"

#include <curl/curl.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <cstdlib>
#include <exception>
#include <initializer_list>

#include "base/hub/shared_library.h"
#include "base/text_tools.h"

// libcurl's type-checking macros would hide the function pointers of the same names.
#undef curl_easy_setopt
#undef curl_easy_getinfo

namespace triax {
namespace {

// The first of these variables that is set and not empty.
std::string variable(std::initializer_list<const char*> names, const std::string& fallback = {}) {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return fallback;
}

bool is_switched_on(std::initializer_list<const char*> names) {
  const std::string value = ascii_lowered(variable(names));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

double seconds_in(const char* name, double fallback) {
  const double seconds = std::strtod(variable({name}).c_str(), nullptr);
  return seconds > 0 ? std::min(seconds, 86'400.0) : fallback;
}

std::string find_hub_token(const Path& home) {
  if (is_switched_on({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) return {};
  std::string token = variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  const Path file = expand_home(variable({"HF_TOKEN_PATH"}, home / "token"));
  // In a shared HF_HOME, the file may be another user's.
  if (token.empty() && access(file.c_str(), R_OK) == 0) token = read_text_file(file, 1 << 16);
  std::erase_if(token, [](unsigned char letter) { return letter <= ' '; });
  return token;
}

constexpr int redirect_limit = 10;

bool is_redirect(long status) { return status >= 300 && status < 400; }
bool is_success(long status) { return status == 200 || status == 206; }

// Trying again does not mend a wrong address or certificate.
bool may_pass(CURLcode code) {
  return code != CURLE_COULDNT_RESOLVE_HOST && code != CURLE_COULDNT_RESOLVE_PROXY &&
         code != CURLE_PEER_FAILED_VERIFICATION && code != CURLE_SSL_CACERT_BADFILE &&
         code != CURLE_URL_MALFORMAT && code != CURLE_UNSUPPORTED_PROTOCOL;
}

}  // namespace

HubSettings HubSettings::from_environment() {
  const Path home =
      expand_home(variable({"HF_HOME"}, variable({"XDG_CACHE_HOME"}, "~/.cache") + "/huggingface"));
  HubSettings settings;
  settings.cache =
      absolute(expand_home(variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, home / "hub")));
  settings.endpoint = variable({"HF_ENDPOINT"}, settings.endpoint);
  while (settings.endpoint.ends_with('/')) settings.endpoint.pop_back();
  settings.token = find_hub_token(home);
  settings.offline = is_switched_on({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"});
  settings.answer_seconds = seconds_in("HF_HUB_ETAG_TIMEOUT", settings.answer_seconds);
  settings.stall_seconds = seconds_in("HF_HUB_DOWNLOAD_TIMEOUT", settings.stall_seconds);
  return settings;
}

struct HttpClient::Curl {
  template <typename Value>
  void set(CURLoption option, Value value) {
    curl_easy_setopt(handle.get(), option, value);
  }

  SharedLibrary library{"libcurl.so.4"};
  TRIAX_LIBRARY_FUNCTION(curl_easy_init);
  TRIAX_LIBRARY_FUNCTION(curl_easy_cleanup);
  TRIAX_LIBRARY_FUNCTION(curl_easy_reset);
  TRIAX_LIBRARY_FUNCTION(curl_easy_setopt);
  TRIAX_LIBRARY_FUNCTION(curl_easy_getinfo);
  TRIAX_LIBRARY_FUNCTION(curl_easy_perform);
  TRIAX_LIBRARY_FUNCTION(curl_easy_strerror);
  std::unique_ptr<CURL, void (*)(CURL*)> handle{curl_easy_init(), curl_easy_cleanup};
};

// What libcurl's callbacks share.
struct HttpClient::Transfer {
  static size_t on_header(char* data, size_t /*size*/, size_t count, Transfer* self) {
    std::string line(data, count);
    std::erase_if(line, [](unsigned char letter) { return letter < ' ' || letter > '~'; });
    if (line.starts_with("HTTP/")) {
      self->answer = {
          .status = std::strtol(line.c_str() + std::min(line.find(' '), line.size()), nullptr, 10)};
      self->offset = self->answer.status == 206 ? self->request.first_byte : 0;
    } else if (const size_t colon = line.find(':'); colon != std::string::npos) {
      self->answer.headers[ascii_lowered(line.substr(0, colon))] =
          line.substr(std::min(line.find_first_not_of(' ', colon + 1), line.size()));
    }
    return count;
  }

  static size_t on_body(char* data, size_t /*size*/, size_t count, Transfer* self) {
    try {
      if (is_success(self->answer.status)) self->request.receive(self->offset, {data, count});
      self->offset += count;
      return count;
    } catch (...) {
      self->thrown = std::current_exception();
      return 0;
    }
  }

  const HttpRequest& request;
  HttpAnswer answer;
  int64_t offset = 0;
  std::exception_ptr thrown;
};

std::string HttpAnswer::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? std::string() : found->second;
}

HttpClient::HttpClient(const HubSettings& settings)
    : settings_(settings), curl_(std::make_unique<Curl>()) {
  if (curl_->handle == nullptr) throw Error("libcurl cannot start");
  if (!settings.endpoint.starts_with("https://") && !settings.endpoint.starts_with("http://")) {
    throw InputError("HF_ENDPOINT = \"{}\" must start with https:// or http://", settings.endpoint);
  }
}

HttpClient::~HttpClient() = default;

bool HttpClient::is_endpoint(const std::string& url) const {
  const std::string& endpoint = settings_.endpoint;
  return url.starts_with(endpoint.substr(0, endpoint.find('/', endpoint.find("//") + 2)) + "/");
}

HttpAnswer HttpClient::send(const HttpRequest& request) {
  std::string url = settings_.endpoint + request.path;
  for (int redirects = 0; redirects <= redirect_limit; ++redirects) {
    HttpAnswer answer = send_to(url, request);
    if (!answer.failure.empty() || !is_redirect(answer.status)) return answer;
    const char* target = nullptr;
    curl_->curl_easy_getinfo(curl_->handle.get(), CURLINFO_REDIRECT_URL, &target);
    const std::string next = target == nullptr ? "" : target;
    if (!request.receive && !is_endpoint(next) && answer.headers.contains("x-linked-etag")) {
      return answer;
    }
    if (!next.starts_with("https://") &&
        !(next.starts_with("http://") && url.starts_with("http://"))) {
      return {.failure = "it redirects to an address that is not https"};
    }
    url = next;
  }
  return {.failure = "it redirects too many times"};
}

HttpAnswer HttpClient::send_to(const std::string& url, const HttpRequest& request) {
  Curl& curl = *curl_;
  Transfer transfer{request};
  const long patience = std::lround(std::ceil(request.patience_seconds));
  curl.curl_easy_reset(curl.handle.get());
  curl.set(CURLOPT_URL, url.c_str());
  curl.set(CURLOPT_NOBODY, request.receive ? 0L : 1L);
  curl.set(CURLOPT_USERAGENT, "triax");
  curl.set(CURLOPT_NOSIGNAL, 1L);
  curl.set(CURLOPT_BUFFERSIZE, 1L << 19);
  curl.set(CURLOPT_CONNECTTIMEOUT, patience);
  curl.set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl.set(CURLOPT_LOW_SPEED_TIME, patience);
  curl.set(CURLOPT_HEADERFUNCTION, Transfer::on_header);
  curl.set(CURLOPT_HEADERDATA, &transfer);
  curl.set(CURLOPT_WRITEFUNCTION, Transfer::on_body);
  curl.set(CURLOPT_WRITEDATA, &transfer);
  if (request.first_byte > 0)
    curl.set(CURLOPT_RANGE, fmt::format("{}-", request.first_byte).c_str());
  if (!settings_.token.empty() && is_endpoint(url)) {
    curl.set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl.set(CURLOPT_XOAUTH2_BEARER, settings_.token.c_str());
  }
  for (const char* name : {"CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"}) {
    const char* file = std::getenv(name);
    if (file != nullptr && *file != '\0') curl.set(CURLOPT_CAINFO, file);
  }

  const CURLcode code = curl.curl_easy_perform(curl.handle.get());
  if (transfer.thrown) std::rethrow_exception(transfer.thrown);
  HttpAnswer& answer = transfer.answer;
  if (code != CURLE_OK) {
    answer.failure = curl.curl_easy_strerror(code);
    answer.may_pass = may_pass(code);
  } else if (!is_success(answer.status) && !is_redirect(answer.status)) {
    answer.failure = fmt::format("HTTP status {}", answer.status);
    answer.may_pass = answer.status >= 500 || answer.status == 429 || answer.status == 408;
  }
  return answer;
}

std::string percent_encode(std::string_view text) {
  std::string encoded;
  for (const unsigned char letter : text) {
    const bool plain = std::isalnum(letter) != 0 || letter == '-' || letter == '_' || letter == '.';
    encoded += plain ? std::string(1, letter) : fmt::format("%{:02X}", letter);
  }
  return encoded;
}

}  // namespace triax
