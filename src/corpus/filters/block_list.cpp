#include "corpus/filters/block_list.h"

#include <unicode/uidna.h>

#include <algorithm>
#include <array>

#include "base/hash.h"
#include "base/text_tools.h"
#include "base/unicode.h"
#include "corpus/records/record_reader.h"
#include "corpus/records/text_stream.h"
#include "corpus/web/ascii.h"

namespace triax::corpus {
namespace {

constexpr size_t longest_host = 255;
constexpr int most_path_parts = 32;  // that are tried alone

// In small letters, and with other scripts in Punycode. Empty if it is too long.
std::string canonical_host(std::string_view host) {
  if (host.ends_with('.')) host.remove_suffix(1);
  if (without_leading_ascii(host).empty()) return ascii_lowered(host);
  UErrorCode status = U_ZERO_ERROR;
  static const UIDNA* const converter = uidna_openUTS46(UIDNA_NONTRANSITIONAL_TO_ASCII, &status);
  UIDNAInfo info = UIDNA_INFO_INITIALIZER;
  std::array<char, longest_host> ascii{};
  const int32_t size =
      uidna_nameToASCII_UTF8(converter, host.data(), static_cast<int32_t>(host.size()),
                             ascii.data(), ascii.size(), &info, &status);
  return U_SUCCESS(status) ? std::string(ascii.data(), size) : "";
}

struct Url {
  std::string host;
  std::string_view path;  // with the query, and without a slash at its end

  std::string page() const { return host.substr(host.starts_with("www.") ? 4 : 0).append(path); }
};

Url parse_url(std::string_view url) {
  url = url.substr(0, url.find('#'));
  const size_t slash = url.find('/');
  if (slash != std::string_view::npos && url.substr(slash).starts_with("//") &&
      (slash == 0 || url[slash - 1] == ':')) {
    url.remove_prefix(slash + 2);
  }
  std::string_view host = url.substr(0, url.find_first_of("/?"));
  const std::string_view path = url.substr(host.size());
  host.remove_prefix(host.rfind('@') + 1);
  host = host.substr(0, host.starts_with('[') ? host.find(']') + 1 : host.find(':'));
  return {canonical_host(host), path.substr(0, path.find_last_not_of('/') + 1)};
}

// Without a list of public suffixes this is a guess, but it only chooses the reason's name.
bool is_registered_domain(std::string_view domain) {
  const auto dots = std::ranges::count(domain, '.');
  const size_t last = domain.rfind('.');
  const bool is_national = domain.size() - last == 3 && last - domain.find('.') <= 4;  // "co.uk"
  return dots < 2 || (dots == 2 && is_national);
}

}  // namespace

void BlockList::add(std::string_view line) {
  std::string_view entry = strip(line);
  if (entry.empty() || entry.starts_with('#') || entry.starts_with('!')) return;
  const auto skip = [&](std::string_view start) {
    if (entry.starts_with(start)) entry = strip(entry.substr(start.size()));
  };
  for (const auto* start :
       {"0.0.0.0 ", "0.0.0.0\t", "127.0.0.1 ", "127.0.0.1\t", "::1 ", "\"", "||", "*.", "."}) {
    skip(start);
  }
  entry = entry.substr(0, std::min(entry.find(" #"), entry.find("\t#")));
  entry = entry.substr(0, entry.find_last_not_of("^\",; \t") + 1);
  const Url url = parse_url(entry);
  const auto fits = [](char c) {
    return is_ascii_alphanumeric(c) || std::string_view("-._[:]").find(c) != std::string_view::npos;
  };
  if (url.host.empty() || !std::ranges::all_of(url.host, fits)) {
    throw InputError(
        R"("{}" is not a domain or a URL; give one on each line, and start a comment with #)",
        printable(line));
  }
  hashes_.push_back(hash_bytes(url.path.empty() ? url.host : url.page()));
}

void BlockList::add_file(const Path& file) {
  TextBuffer text(file, Checksum::last, "give a text file with one domain or URL on each line");
  text.set_limit(int64_t{1} << 20, "a line", "give one domain or URL on each line");
  const size_t before = hashes_.size();
  while (true) {
    const size_t end = text.rest().find('\n');
    if (end == std::string_view::npos && text.read_more()) continue;
    if (!text.damage().empty())
      throw InputError("{}:{}: {}", file.string(), text.line(), text.damage());
    if (text.rest().empty()) break;
    try {
      add(text.rest().substr(0, end));
    } catch (const InputError& error) {
      throw InputError("{}:{}: {}", file.string(), text.line(), error.what());
    }
    text.take(std::min(end, text.rest().size() - 1) + 1);
  }
  if (hashes_.size() == before) throw InputError("{}: has no domain or URL", file.string());
}

void BlockList::finish() {
  hashes_.shrink_to_fit();
  std::ranges::sort(hashes_);
}

bool BlockList::has(std::string_view entry) const {
  return std::ranges::binary_search(hashes_, hash_bytes(entry));
}

std::optional<std::string_view> BlockList::find(std::string_view url) const {
  const Url parsed = parse_url(url);
  const std::string_view host = parsed.host;
  for (size_t dot = host.size(); dot != std::string_view::npos && dot > 0;) {
    dot = host.rfind('.', dot - 1);
    const std::string_view domain = host.substr(dot + 1);
    if (domain.size() > longest_host) break;
    if (has(domain)) return is_registered_domain(domain) ? "domain" : "subdomain";
  }
  if (parsed.path.empty()) return std::nullopt;
  const std::string page = parsed.page();
  size_t end = page.find_first_of("/?");
  for (int part = 0; part < most_path_parts && end != std::string::npos; ++part) {
    end = page.find_first_of("/?", end + 1);
    if (has(std::string_view(page).substr(0, end))) return "url";
  }
  return has(page) ? std::optional("url") : std::nullopt;
}

}  // namespace triax::corpus
