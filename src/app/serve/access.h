// Who may use the server. A web page can make a browser send requests to the loopback address, and
// can point its own name at that address, so the names in a request are checked too.
#pragma once

#include <string>
#include <string_view>

namespace triax::app {

// Whether a name or an address, without a port, can only mean this machine.
bool is_loopback(std::string_view host);

struct Access {
  bool listens_on_loopback = true;
  std::string key;  // empty for none
};

struct Credentials {
  std::string host;
  std::string origin;
  std::string authorization;
};

// Throws ApiError.
void check_access(const Access& access, const Credentials& given);

}  // namespace triax::app
