// A Hub of one model on the loopback interface. As the real one does, it redirects within itself
// for small files, and to another host for weights.
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <functional>
#include <map>
#include <mutex>
#include <sstream>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "base/error.h"
#include "support/support.h"

namespace triax::testing {

struct MockRequest {
  std::string method;
  std::string path;
  std::string head;  // as it came

  std::string header(const std::string& name) const {
    const size_t line = head.find("\r\n" + name + ": ");
    if (line == std::string::npos) return {};
    const size_t value = line + name.size() + 4;
    return head.substr(value, head.find('\r', value) - value);
  }
};

struct MockAnswer {
  int status = 200;
  std::map<std::string, std::string> headers;
  std::string body;
  size_t cut_after = std::string::npos;  // bytes of the body
};

// Answers one request on each connection.
class LoopbackServer {
 public:
  using Handler = std::function<MockAnswer(const MockRequest&)>;

  explicit LoopbackServer(Handler handler)
      : handler_(std::move(handler)), listener_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    auto* plain = reinterpret_cast<sockaddr*>(&address);
    ensure(bind(listener_, plain, size) == 0 && listen(listener_, 16) == 0 &&
               getsockname(listener_, plain, &size) == 0,
           "a loopback port is free");
    url_ = fmt::format("http://127.0.0.1:{}", ntohs(address.sin_port));
    thread_ = std::thread([this] {
      for (int peer = 0; (peer = accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC)) >= 0;
           close(peer)) {
        serve(peer);
      }
    });
  }
  LoopbackServer(const LoopbackServer&) = delete;
  LoopbackServer& operator=(const LoopbackServer&) = delete;
  ~LoopbackServer() {
    shutdown(listener_, SHUT_RDWR);
    thread_.join();
    close(listener_);
  }

  const std::string& url() const { return url_; }

  // Orders the caller's work with the handler's. A client in another process gives no such order.
  void synchronize() const { const std::lock_guard lock(mutex_); }

  // Those since the last call.
  std::vector<MockRequest> take_requests() {
    const std::lock_guard lock(mutex_);
    return std::exchange(requests_, {});
  }

 private:
  void serve(int peer) {
    MockRequest request;
    for (char letter = 0; !request.head.ends_with("\r\n\r\n"); request.head += letter) {
      if (read(peer, &letter, 1) != 1) return;
    }
    std::istringstream(request.head) >> request.method >> request.path;
    const std::lock_guard lock(mutex_);
    requests_.push_back(request);
    const MockAnswer answer = handler_(request);
    std::string text =
        fmt::format("HTTP/1.1 {} Mock\r\nConnection: close\r\nContent-Length: {}\r\n",
                    answer.status, answer.body.size());
    for (const auto& [name, value] : answer.headers) text += fmt::format("{}: {}\r\n", name, value);
    text += "\r\n";
    if (request.method == "GET") text += answer.body.substr(0, answer.cut_after);
    send(peer, text.data(), text.size(), MSG_NOSIGNAL);
  }

  Handler handler_;
  int listener_;
  std::string url_;
  mutable std::mutex mutex_;
  std::vector<MockRequest> requests_;
  std::thread thread_;
};

// Change its members only while no request is under way.
struct MockHub {
  static constexpr const char* name = "owner/model";

  // Hashes come from other programs than the one under test.
  void put(const std::string& file, const std::string& bytes) {
    const bool large = file.ends_with(".safetensors");
    const TemporaryFolder folder;
    const Path hashed =
        folder.write("file", large ? bytes : fmt::format("blob {}{}{}", bytes.size(), '\0', bytes));
    const std::string line = run_program({large ? "sha256sum" : "sha1sum", hashed}).out;
    files[file] = {bytes, line.substr(0, line.find(' '))};
  }

  void synchronize() const {
    front.synchronize();
    storage.synchronize();
  }

  static std::string file_of(const MockRequest& request) {
    const size_t folder = request.path.find("additional_chat_templates/");
    return request.path.substr(std::min(folder, request.path.rfind('/') + 1));
  }

  MockAnswer answer_as_hub(const MockRequest& request) const {
    if (request.path.starts_with("/api/models/")) return list(request.path);
    const std::string file = file_of(request);
    if (!files.contains(file)) return {404};
    if (request.path.starts_with("/moved/")) return content(request);
    const auto& [bytes, hash] = files.at(file);
    MockAnswer answer{307, {{"X-Linked-Etag", '"' + hash + '"'}, {"X-Repo-Commit", commit}}, "See"};
    answer.headers["Location"] = "/moved/" + file;
    if (!file.ends_with(".safetensors")) return answer;
    answer.headers["Location"] = storage.url() + "/" + file;
    answer.headers["X-Linked-Size"] = std::to_string(bytes.size());
    answer.status = 302;
    return answer;
  }

  MockAnswer list(const std::string& path) const {
    if (!path.starts_with(fmt::format("/api/models/{}/", name))) return {401};
    if (!path.ends_with("/main") && !path.ends_with("/refs%2Fpr%2F1") && !path.ends_with(commit)) {
      return {404, {{"X-Error-Code", "RevisionNotFound"}}};
    }
    std::string siblings = R"({"rfilename": "README.md"})";
    for (const auto& file : files)
      siblings += fmt::format(R"(, {{"rfilename": "{}"}})", file.first);
    return {200, {}, fmt::format(R"({{"sha": "{}", "siblings": [{}]}})", commit, siblings)};
  }

  MockAnswer content(const MockRequest& request) const {
    const auto& [bytes, hash] = files.at(file_of(request));
    MockAnswer answer{200, {{"ETag", "W/\"" + hash + '"'}, {"X-Repo-Commit", commit}}, bytes};
    const std::string range = request.header("Range");
    if (range.empty() || !honours_ranges) return answer;
    const size_t first = std::stoul(range.substr(range.find('=') + 1));
    answer.status = 206;
    answer.headers["Content-Range"] =
        fmt::format("bytes {}-{}/{}", first, bytes.size() - 1, bytes.size());
    answer.body.erase(0, first);
    return answer;
  }

  std::string commit = std::string(40, 'a');
  std::map<std::string, std::pair<std::string, std::string>> files;  // bytes and hash
  bool honours_ranges = true;
  std::function<void(const MockRequest&, MockAnswer&)> tamper = [](auto&&...) {};

  LoopbackServer storage{[this](const MockRequest& request) {
    MockAnswer answer = content(request);
    tamper(request, answer);
    return answer;
  }};
  LoopbackServer front{[this](const MockRequest& request) {
    MockAnswer answer = answer_as_hub(request);
    tamper(request, answer);
    return answer;
  }};
};

}  // namespace triax::testing
