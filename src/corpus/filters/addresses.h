// Finds e-mail and IP addresses in text, in linear time.
#pragma once

#include <string_view>
#include <vector>

namespace triax::corpus {

// The results are views of the text, in order, and do not overlap.
std::vector<std::string_view> find_email_addresses(std::string_view text);

// Of both versions. Private, loopback and reserved addresses are not public.
std::vector<std::string_view> find_ip_addresses(std::string_view text, bool only_public);

}  // namespace triax::corpus
