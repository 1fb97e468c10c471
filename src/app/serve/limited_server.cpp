// Debian 12's cpp-httplib keeps header lines of any length, and waits for them without end.
#include "app/serve/limited_server.h"

#ifdef TRIAX_HTTPLIB_LACKS_LIMITS

#include <poll.h>

#include <array>

#include "base/progress.h"

namespace triax::app {
namespace {

constexpr size_t most_header_bytes = 64 << 10;
constexpr double most_reading_seconds = 30;
constexpr int most_writing_milliseconds = 30'000;
constexpr double most_draining_seconds = 2;

class LimitedStream final : public httplib::Stream {
 public:
  explicit LimitedStream(socket_t socket) : socket_(socket) {}

  // The headers have been read. Chunks add their lengths to a body.
  void allow_body() { allowance_ = 2 * most_body_bytes; }

  // Closing with bytes unread would reset the connection, and the client could lose the reply.
  void drain() const {
    shutdown(socket_, SHUT_WR);
    std::array<char, 1 << 16> ignored;
    for (const Stopwatch clock;
         clock.seconds() < most_draining_seconds && events(POLLIN, 200) != 0;) {
      if (recv(socket_, ignored.data(), ignored.size(), 0) <= 0) return;
    }
  }

  bool is_readable() const override {
    const double left = most_reading_seconds - clock_.seconds();
    return left > 0 && events(POLLIN, static_cast<int>(1000 * left)) != 0;
  }

  bool is_writable() const override {
    return events(POLLOUT | POLLRDHUP, most_writing_milliseconds) == POLLOUT;
  }

  ssize_t read(char* bytes, size_t size) override {
    if (allowance_ == 0 || !is_readable()) return -1;
    const ssize_t count = recv(socket_, bytes, std::min(size, allowance_), 0);
    allowance_ -= std::max<ssize_t>(count, 0);
    return count;
  }

  ssize_t write(const char* bytes, size_t size) override {
    return send(socket_, bytes, size, MSG_NOSIGNAL);
  }

  void get_remote_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  void get_local_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  socket_t socket() const override { return socket_; }

 private:
  int events(int wanted, int milliseconds) const {
    pollfd entry{.fd = socket_, .events = static_cast<int16_t>(wanted)};
    return poll(&entry, 1, milliseconds) == 1 ? entry.revents : 0;
  }

  socket_t socket_;
  size_t allowance_ = most_header_bytes;
  Stopwatch clock_;
};

}  // namespace

bool LimitedServer::process_and_close_socket(socket_t socket) {
  LimitedStream stream(socket);
  bool is_closed = false;
  const bool is_answered = process_request(stream, true, is_closed, [&](httplib::Request& request) {
    stream.allow_body();
    request.ranges.clear();
  });
  stream.drain();
  close(socket);
  return is_answered;
}

}  // namespace triax::app

#endif
