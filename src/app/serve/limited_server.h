// A cpp-httplib server that answers one request on each connection, and reads only so much of it.
#pragma once

#include <httplib.h>

#include <cstdint>

namespace triax::app {

constexpr size_t most_body_bytes = size_t{8} << 20;

class LimitedServer : public httplib::Server {
 public:
  LimitedServer() {
    set_keep_alive_max_count(1);  // so the unread body of a refused request is never taken for one
    set_payload_max_length(most_body_bytes);
  }

#ifdef TRIAX_HTTPLIB_LACKS_LIMITS
 private:
  bool process_and_close_socket(socket_t socket) override;
#endif
};

}  // namespace triax::app
