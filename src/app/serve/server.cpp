#include "app/serve/server.h"

#include <atomic>
#include <chrono>
#include <cstring>
#include <future>
#include <random>

#include "app/serve/access.h"
#include "app/serve/api_reply.h"
#include "app/serve/limited_server.h"
#include "base/display.h"
#include "base/random.h"

namespace triax::app {
namespace {

constexpr int64_t spare_threads =
    16;  // that read requests, or refuse them, while the queue is full
constexpr const char* json_type = "application/json";
constexpr std::string_view models_path = "/v1/models";
constexpr std::string_view completions_path = "/v1/completions";
constexpr std::string_view chat_path = "/v1/chat/completions";

void answer_with(const ApiError& error, httplib::Response& response) {
  response.status = error.status;
  if (error.status == 429) response.set_header("Retry-After", "1");
  response.set_content(error_body(error), json_type);
}

// Whether it ran without an error, which would have become the answer.
bool answers_errors(httplib::Response& response, const std::function<void()>& work) {
  try {
    work();
    return true;
  } catch (const ApiError& error) {
    answer_with(error, response);
  } catch (const std::exception& error) {
    answer_with({500, error.what()}, response);
  }
  return false;
}

// The limit holds after any decompression.
std::string read_body(const httplib::Request& request, const httplib::ContentReader& reader) {
  if (request.is_multipart_form_data()) throw ApiError(415, "the body must be JSON");
  const std::string length = request.get_header_value("Content-Length");
  bool is_too_long = std::strtoull(length.c_str(), nullptr, 10) > most_body_bytes;
  std::string body;
  const auto receive = [&](const char* bytes, size_t size) {
    is_too_long = body.append(bytes, size).size() > most_body_bytes;
    return !is_too_long;
  };
  const bool has_body = !length.empty() || request.has_header("Transfer-Encoding");
  if (!is_too_long && (!has_body || reader(receive))) return body;
  if (is_too_long) throw ApiError(413, "the body is longer than 8 MiB, which is the limit");
  throw ApiError(400, "the body cannot be read");
}

}  // namespace

class ApiServer::Routes {
 public:
  Routes(const ServerSettings& settings, const ServedModel& served, Dispatcher& dispatcher)
      : host_(settings.host),
        access_{is_loopback(settings.host), settings.key},
        served_(served),
        dispatcher_(dispatcher) {
    server_.new_task_queue = [count = settings.most_requests + spare_threads] {
      return new httplib::ThreadPool(count);
    };
    add_handlers();
    bind(settings.port);
    listening_ = std::async(std::launch::async, [this] { server_.listen_after_bind(); });
  }

  ~Routes() {
    dispatcher_.close();
    // A stop does nothing until the other thread has begun to listen.
    while (listening_.wait_for(std::chrono::milliseconds(1)) != std::future_status::ready &&
           !server_.is_running()) {
    }
    server_.stop();
  }

  std::string url() const {
    const bool is_ipv6 = host_.find(':') != std::string::npos;
    return fmt::format("http://{}:{}/v1", is_ipv6 ? "[" + host_ + "]" : host_, port_);
  }

 private:
  using Handled = httplib::Server::HandlerResponse;

  void add_handlers() {
    // Before any body is read.
    server_.set_pre_routing_handler(
        [this](const httplib::Request& request, httplib::Response& response) {
          const bool is_admitted = answers_errors(response, [&] { admit(request); });
          if (is_admitted && request.method == "POST") return Handled::Unhandled;
          if (is_admitted)
            response.set_content(models_body(served_, request.path == models_path), json_type);
          return Handled::Handled;
        });
    for (const std::string_view path : {completions_path, chat_path}) {
      server_.Post(std::string(path),
                   [this](const httplib::Request& request, httplib::Response& response,
                          const httplib::ContentReader& reader) {
                     answers_errors(response, [&] {
                       complete(read_body(request, reader), request.path == chat_path, response);
                     });
                   });
    }
    server_.set_error_handler([](const httplib::Request& /*request*/, httplib::Response& response) {
      if (response.body.empty())
        answer_with({response.status, "the request is not valid HTTP, or its headers are too long"},
                    response);
    });
  }

  void bind(int port) {
    socket_t listener = -1;
    // The default options would let two servers share a port.
    server_.set_socket_options([&listener](socket_t socket) {
      const int yes = 1;
      setsockopt(listener = socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
    });
    server_.set_tcp_nodelay(true);
    errno = 0;
    port_ = port == 0                           ? server_.bind_to_any_port(host_)
            : server_.bind_to_port(host_, port) ? port
                                                : -1;
    server_.set_socket_options(nullptr);
    if (port_ < 0) {
      throw InputError("cannot listen on {} port {}: {}; choose another --host or --port", host_,
                       port,
                       errno == 0 ? "it is not an address of this machine" : std::strerror(errno));
    }
    listen(listener, SOMAXCONN);  // the library's queue of 5 drops connections in a burst
  }

  void admit(const httplib::Request& request) const {
    check_access(access_, {request.get_header_value("Host"), request.get_header_value("Origin"),
                           request.get_header_value("Authorization")});
    const std::string& path = request.path;
    const bool is_model =
        path == models_path || path == fmt::format("{}/{}", models_path, served_.name);
    if (!is_model && path != completions_path && path != chat_path) {
      throw ApiError(404, fmt::format("{} is not one of {}, {} and {}", printable(path),
                                      models_path, completions_path, chat_path));
    }
    const char* method = is_model ? "GET" : "POST";
    if (request.method != method)
      throw ApiError(405, fmt::format("{} takes only {}", printable(path), method));
  }

  // A whole reply is also sent in chunks, since only their writer can tell that the client has
  // left.
  void complete(const std::string& body, bool is_chat, httplib::Response& response) {
    const uint64_t key = random_bits(key_, requests_++);
    ApiRequest request = read_api_request(body, is_chat, served_, derive_key(key, "seed"));
    const std::shared_ptr<Dispatcher::Ticket> ticket = dispatcher_.submit(request.choices);
    if (!ticket)
      throw ApiError(429, "the server's queue is full; try again later", "", "rate_limit_exceeded");
    const char* type = request.streams ? "text/event-stream" : json_type;
    const auto reply = std::make_shared<ApiReply>(std::move(request), served_, key);
    response.set_chunked_content_provider(
        type, [ticket, reply](size_t /*offset*/, httplib::DataSink& sink) {
          const auto updates = ticket->wait();
          if (!updates) return false;
          std::string bytes;
          for (const model::BatchUpdate& update : *updates) bytes += reply->add(update);
          if (!sink.is_writable() || (!bytes.empty() && !sink.write(bytes.data(), bytes.size())))
            return false;
          if (reply->is_complete()) sink.done();
          return true;
        });
  }

  std::string host_;
  int port_ = 0;
  Access access_;
  const ServedModel& served_;
  Dispatcher& dispatcher_;
  uint64_t key_ = std::random_device()();
  std::atomic<uint64_t> requests_ = 0;
  LimitedServer server_;
  std::future<void> listening_;  // last, so that it is waited for first
};

ApiServer::ApiServer(const ServerSettings& settings, const ServedModel& served,
                     Dispatcher& dispatcher)
    : routes_(std::make_unique<Routes>(settings, served, dispatcher)) {}

ApiServer::~ApiServer() = default;

std::string ApiServer::url() const { return routes_->url(); }

}  // namespace triax::app
