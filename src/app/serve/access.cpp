#include "app/serve/access.h"

#include <arpa/inet.h>

#include "app/serve/api_request.h"
#include "base/text_tools.h"

namespace triax::app {
namespace {

std::string_view without_port(std::string_view host) {
  if (host.starts_with('[')) return host.substr(1, host.find(']') - 1);
  return host.substr(0, host.find(':'));
}

// Its time does not depend on where they differ.
bool is_same_secret(std::string_view given, std::string_view key) {
  size_t difference = given.size() ^ key.size();
  for (size_t i = 0; i < given.size(); ++i)
    difference |= static_cast<uint8_t>(given[i] ^ key[i % key.size()]);
  return difference == 0;
}

}  // namespace

bool is_loopback(std::string_view host) {
  const std::string name = ascii_lowered(host);
  in_addr four{};
  in6_addr six{};
  if (inet_pton(AF_INET, name.c_str(), &four) == 1) return ntohl(four.s_addr) >> 24 == 127;
  return inet_pton(AF_INET6, name.c_str(), &six) == 1 ? IN6_IS_ADDR_LOOPBACK(&six)
                                                      : name == "localhost";
}

void check_access(const Access& access, const Credentials& given) {
  if (access.listens_on_loopback && !is_loopback(without_port(given.host))) {
    throw ApiError(403, "the Host header must be localhost or a loopback address");
  }
  if (!given.origin.empty() && given.origin != "http://" + given.host) {
    throw ApiError(403, "requests from web pages of another Origin are refused");
  }
  if (access.key.empty()) return;
  const std::string_view header = given.authorization;
  constexpr std::string_view scheme = "bearer ";
  if (ascii_lowered(header).starts_with(scheme) &&
      is_same_secret(header.substr(scheme.size()), access.key))
    return;
  throw ApiError(401, "the request needs the server's key, as Authorization: Bearer KEY", "",
                 "invalid_api_key");
}

}  // namespace triax::app
