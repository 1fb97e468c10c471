#include "base/hub/http.h"

#include <curl/curl.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <cstdlib>
#include <exception>
#include <initializer_list>
#include <utility>

#include "base/environment.h"
#include "base/hub/shared_library.h"
#include "base/progress.h"
#include "base/text_tools.h"

// libcurl's type-checking macros would hide the function pointers of the same names.
#undef curl_easy_setopt
#undef curl_easy_getinfo

namespace triax {
namespace {

// As Python's os.path.expanduser.
std::string expand_user(const std::string& path) {
  if (!path.starts_with('~')) return path;
  const size_t end = std::min(path.find('/'), path.size());
  if (end == 1 && std::getenv("HOME") != nullptr) return expand_home(path);
  const passwd* user = end == 1 ? getpwuid(getuid()) : getpwnam(path.substr(1, end - 1).c_str());
  return user == nullptr ? path : user->pw_dir + path.substr(end);
}

// As os.path.expandvars: $NAME and ${NAME} are replaced if they are set.
std::string expand_variables(std::string path) {
  const auto is_word = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_';
  };
  for (size_t at = path.find('$'); at != std::string::npos; at = path.find('$', at)) {
    const bool braced = path[at + 1] == '{' && path.find('}', at) != std::string::npos;
    const size_t begin = at + (braced ? 2 : 1);
    size_t end = braced ? path.find('}', at) : begin;
    while (!braced && is_word(path[end])) ++end;
    const size_t length = end + (braced ? 1 : 0) - at;
    const char* value = std::getenv(path.substr(begin, end - begin).c_str());
    const std::string text = value == nullptr ? path.substr(at, length) : value;
    path.replace(at, length, text);
    at += text.size();
  }
  return path;
}

Path path_in(std::initializer_list<const char*> names, const std::string& fallback) {
  return expand_variables(expand_user(environment_variable(names, fallback)));
}

bool is_switched_on(std::initializer_list<const char*> names) {
  const std::string value = ascii_lowered(environment_variable(names));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

double seconds_in(const char* name, double fallback) {
  const double seconds = std::strtod(environment_variable({name}).c_str(), nullptr);
  return seconds > 0 ? std::min(seconds, 86'400.0) : fallback;
}

std::string find_hub_token(const Path& home) {
  if (is_switched_on({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) return {};
  std::string token = environment_variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  const Path file = path_in({"HF_TOKEN_PATH"}, home / "token");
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

// The Hub's own header, as in `RateLimit: "api";r=0;t=55`, has the requests and the seconds left.
double seconds_until_quota(const HttpAnswer& answer) {
  std::string limit = answer.header("ratelimit");
  std::erase(limit, ' ');
  constexpr std::string_view spent = ";r=0;t=";
  const size_t at = limit.find(spent);
  if (answer.status != 429 || at == std::string::npos) return 0;
  return static_cast<double>(std::strtol(&limit[at + spent.size()], nullptr, 10));
}

}  // namespace

HubSettings HubSettings::from_environment() {
  const Path home =
      path_in({"HF_HOME"}, environment_variable({"XDG_CACHE_HOME"}, "~/.cache") + "/huggingface");
  HubSettings settings;
  settings.cache = absolute(path_in({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, home / "hub"));
  settings.endpoint = environment_variable({"HF_ENDPOINT"}, settings.endpoint);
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
  HttpAnswer answer = follow_redirects(request);
  if (answer.status != 401 || settings_.token.empty()) return answer;
  std::string token = std::exchange(settings_.token, {});
  answer = follow_redirects(request);
  if (answer.failure.empty()) {
    note(fmt::format(
        "{} refuses your token, so it is left out; renew HF_TOKEN, or run hf auth login",
        settings_.endpoint));
  } else {
    settings_.token = std::move(token);
  }
  return answer;
}

HttpAnswer HttpClient::follow_redirects(const HttpRequest& request) {
  std::string url = settings_.endpoint + request.path;
  std::map<std::string, std::string> linked;  // a storage host's own ETag is not the file's hash
  for (int redirects = 0; redirects <= redirect_limit; ++redirects) {
    HttpAnswer answer = send_to(url, request);
    for (const char* name : {"x-linked-etag", "x-linked-size"}) {
      if (!answer.header(name).empty()) linked.emplace(name, answer.header(name));
    }
    for (const auto& [name, value] : linked) answer.headers[name] = value;
    if (!answer.failure.empty() || !is_redirect(answer.status)) return answer;
    const char* target = nullptr;
    curl_->curl_easy_getinfo(curl_->handle.get(), CURLINFO_REDIRECT_URL, &target);
    const std::string next = target == nullptr ? "" : target;
    if (!request.receive && !is_endpoint(next) && linked.size() == 2) return answer;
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
    curl_off_t seconds = 0;  // from Retry-After, which may also be a date
    curl.curl_easy_getinfo(curl.handle.get(), CURLINFO_RETRY_AFTER, &seconds);
    answer.retry_after = std::max(static_cast<double>(seconds), seconds_until_quota(answer));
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
