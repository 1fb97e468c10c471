#include "base/config.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <numeric>
#include <optional>
#include <utility>

#include "base/config_node.h"
#include "base/error.h"
#include "base/format.h"

namespace triax {
namespace {

constexpr int64_t largest_config_file = int64_t{16} << 20;

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t best = std::min({row[j] + 1, row[j - 1] + 1, diagonal + (letter != b[j - 1])});
      diagonal = std::exchange(row[j], best);
    }
  }
  return row.back();
}

std::string_view last_part(std::string_view key) { return key.substr(key.rfind('.') + 1); }

// The known key nearest to `key`, which may be misspelt, in the wrong table, or a peer's name.
// Empty if none is near.
std::string_view nearest_key(std::string_view key, const std::vector<std::string>& known,
                             const std::vector<KeyAlias>& aliases) {
  std::string name(last_part(key).substr(0, 100));
  std::ranges::replace(name, '-', '_');
  for (const KeyAlias& alias : aliases) {
    if (alias.theirs == name) return alias.ours;
  }
  std::vector<std::string_view> candidates(known.begin(), known.end());
  for (const std::string_view full : known) candidates.push_back(full.substr(0, full.find('.')));
  const std::string_view best =
      *std::ranges::min_element(candidates, {}, [&](std::string_view candidate) {
        return std::pair(edit_distance(name, last_part(candidate)),
                         edit_distance(key.substr(0, 100), candidate));
      });
  const std::string_view word = last_part(best);
  const bool is_near = edit_distance(name, word) <= (std::max(name.size(), word.size()) + 2) / 3;
  return is_near ? best : std::string_view();
}

void refuse_unknown_keys(const ConfigNode& node, const std::string& prefix,
                         const std::vector<std::string>& known,
                         const std::vector<KeyAlias>& aliases) {
  if (const auto* list = std::get_if<ConfigNode::List>(&node.value)) {
    for (const auto& item : *list) refuse_unknown_keys(*item, prefix, known, aliases);
  }
  const auto* table = std::get_if<ConfigNode::Table>(&node.value);
  if (table == nullptr) return;
  for (const auto& [name, child] : *table) {
    const std::string key = prefix + name;
    const std::string inner_prefix = key + ".";
    const bool is_table = std::ranges::any_of(
        known, [&](std::string_view full) { return full.starts_with(inner_prefix); });
    // A quoted "a.b" is one key, which nothing would ever read.
    const bool is_known = is_table || std::ranges::find(known, key) != known.end();
    if (!is_known || name.find('.') != std::string::npos) {
      const std::string_view nearest = nearest_key(key, known, aliases);
      throw InputError("{}: unknown key {}{}", child->place, key,
                       nearest.empty() ? "" : fmt::format("; did you mean {}?", nearest));
    }
    if (is_table) refuse_unknown_keys(*child, inner_prefix, known, aliases);
  }
}

std::string show_value(const ConfigNode& node) {
  if (const auto* flag = std::get_if<bool>(&node.value)) return *flag ? "true" : "false";
  if (const auto* whole = std::get_if<int64_t>(&node.value)) return std::to_string(*whole);
  if (const auto* real = std::get_if<double>(&node.value)) return fmt::format("{}", *real);
  if (const auto* text = std::get_if<std::string>(&node.value)) return toml_string(*text);
  return std::holds_alternative<ConfigNode::List>(node.value) ? "[...]" : "{...}";
}

// Takes a number off the front of `text`.
std::optional<double> take_number(std::string_view& text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  double value = 0;
  const auto [end, error] =
      std::from_chars(text.data(), text.data() + text.size(), value, std::chars_format::fixed);
  if (error != std::errc() || !std::isfinite(value) || value < 0) return std::nullopt;
  text.remove_prefix(end - text.data());
  return value;
}

// "23h50m", or Slurm's "23:50:00" and "1-12:00:00".
std::optional<double> parse_duration(std::string text) {
  if (std::ranges::count(text, ':') == 2) {
    std::ranges::replace(text, '-', 'd');
    text[text.find(':')] = 'h';
    text[text.find(':')] = 'm';
    text += 's';
  }
  constexpr std::string_view units = "smhd";
  constexpr double unit_seconds[] = {1, 60, 3600, 86400};
  double total = 0;
  for (std::string_view rest = text; !rest.empty(); rest.remove_prefix(1)) {
    const std::optional<double> amount = take_number(rest);
    if (!amount || rest.empty() || units.find(rest[0]) == std::string_view::npos) return {};
    total += *amount * unit_seconds[units.find(rest[0])];
  }
  return total;
}

// A lone letter is a binary unit, as for Slurm and Docker.
std::optional<double> parse_size(std::string_view text) {
  const std::optional<double> amount = take_number(text);
  std::string unit;
  for (const unsigned char letter : text) {
    if (letter != ' ') unit += static_cast<char>(std::tolower(letter));
  }
  if (!amount || unit.empty() || unit == "b") return amount;
  const size_t power = std::string_view("kmgt").find(unit[0]) + 1;
  unit.erase(0, 1);
  if (power == 0 || !(unit.empty() || unit == "ib" || unit == "b")) return std::nullopt;
  return *amount * std::pow(unit == "b" ? 1000 : 1024, power);
}

}  // namespace

Config Config::load(const Path& file, const std::vector<std::string>& overrides) {
  return parse(read_text_file(file, largest_config_file), file, overrides);
}

Config Config::parse(std::string_view text, const Path& file,
                     const std::vector<std::string>& overrides) {
  const ConfigNode::Pointer root = parse_toml(text, file);
  for (const std::string& assignment : overrides) apply_override(*root, assignment);
  Config config(root);
  config.file_ = file;
  return config;
}

Config::operator bool() const { return !std::holds_alternative<std::monostate>(node_->value); }

Config Config::operator[](std::string_view key) const {
  if (const auto* table = std::get_if<ConfigNode::Table>(&node_->value)) {
    if (const auto entry = table->find(key); entry != table->end()) return Config(entry->second);
  } else if (*this) {
    refuse_type("a table");
  }
  return Config(
      std::make_shared<ConfigNode>(ConfigNode{.key = node_->key_of(key), .place = node_->place}));
}

void Config::allow_only(const std::vector<std::string>& known,
                        const std::vector<KeyAlias>& aliases) const {
  refuse_unknown_keys(*node_, "", known, aliases);
}

int64_t Config::integer(int64_t least, int64_t most) const {
  const auto* whole = std::get_if<int64_t>(&node_->value);
  const auto* real = std::get_if<double>(&node_->value);
  if (whole == nullptr && (real == nullptr || *real != std::floor(*real))) {
    refuse_type("a whole number");
  }
  const int64_t value = whole ? *whole : static_cast<int64_t>(std::clamp(*real, -9e18, 9e18));
  if (value < least) refuse_value(fmt::format("must be at least {}", format_count(least)));
  if (value > most) refuse_value(fmt::format("must be at most {}", format_count(most)));
  return value;
}

double Config::number(double least, double most) const {
  const auto* whole = std::get_if<int64_t>(&node_->value);
  const auto* real = std::get_if<double>(&node_->value);
  if (whole == nullptr && (real == nullptr || !std::isfinite(*real))) refuse_type("a number");
  const double value = whole ? static_cast<double>(*whole) : *real;
  if (value < least) refuse_value(fmt::format("must be at least {}", least));
  if (value > most) refuse_value(fmt::format("must be at most {}", most));
  return value;
}

bool Config::boolean() const {
  const auto* flag = std::get_if<bool>(&node_->value);
  if (flag == nullptr) refuse_type("true or false");
  return *flag;
}

std::string Config::text() const {
  std::string result = text_or_empty();
  if (result.empty()) refuse_value("must not be empty");
  return result;
}

std::string Config::text_or_empty() const {
  const auto* string = std::get_if<std::string>(&node_->value);
  if (string == nullptr && node_->typed.empty()) refuse_type("text in quotes");
  return string ? *string : node_->typed;
}

std::variant<double, std::string> Config::number_or_text() const {
  if (const auto* flag = std::get_if<bool>(&node_->value)) return *flag ? "true" : "false";
  if (const auto* string = std::get_if<std::string>(&node_->value)) return *string;
  return number(std::numeric_limits<double>::lowest());
}

int64_t Config::bytes() const {
  const auto* string = std::get_if<std::string>(&node_->value);
  if (string == nullptr) return integer(0);
  const std::optional<double> value = parse_size(*string);
  if (!value || *value > 0x1p60) refuse_value(R"(must be a size such as "512 MiB" or "4 GB")");
  return static_cast<int64_t>(*value);
}

Path Config::path() const {
  if (names_hub_data(text())) return text();
  // "." can go, but ".." must stay, since the folder before it may be a link.
  Path result;
  for (const Path& part : node_->folder / expand_home(text())) {
    if (part != "." && !part.empty()) result /= part;
  }
  return result;
}

double Config::seconds() const {
  const auto* string = std::get_if<std::string>(&node_->value);
  const std::optional<double> value = string ? parse_duration(*string) : number(0);
  if (!value || *value <= 0)
    refuse_value(R"(must be a time such as "90s", "23h50m" or "23:50:00")");
  return *value;
}

std::vector<Config> Config::list() const {
  if (!*this) refuse_type("a list");
  const auto* nodes = std::get_if<ConfigNode::List>(&node_->value);
  if (nodes == nullptr) return {*this};
  if (nodes->empty()) refuse(node_->key + " is an empty list; it needs at least one item");
  std::vector<Config> items;
  for (const auto& item : *nodes) items.push_back(Config(item));
  return items;
}

size_t Config::choice(const std::vector<std::string>& options) const {
  std::string value = text();
  std::ranges::transform(value, value.begin(), [](unsigned char c) { return std::tolower(c); });
  const auto found = std::ranges::find(options, value);
  if (found == options.end()) refuse_value("must be " + format_list(options, "or"));
  return found - options.begin();
}

void Config::refuse(const std::string& message) const {
  throw InputError("{}: {}", node_->place, message);
}

void Config::refuse_value(const std::string& message) const {
  refuse(fmt::format("{} = {} {}", node_->key, show_value(*node_), message));
}

void Config::refuse_type(const std::string& wanted) const {
  if (!*this) refuse(fmt::format("{} is required ({})", node_->key, wanted));
  refuse_value("must be " + wanted);
}

}  // namespace triax
