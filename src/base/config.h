// Checked reading of TOML files. Every refusal names the file, the line and the key.
#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/files.h"

namespace triax {

struct ConfigNode;

// Another program's name for one of our keys, to suggest ours.
struct KeyAlias {
  std::string_view theirs;
  std::string_view ours;  // with its table, as in "model.hidden"
};

// A table, a list or a value, or the absence of one. Reading an absent one refuses it as required.
class Config {
 public:
  // Each override is "KEY=VALUE", with a dotted key and a TOML value or bare text.
  static Config load(const Path& file, const std::vector<std::string>& overrides = {});
  // Text that is already in memory, as if it were the content of `file`.
  static Config parse(std::string_view text, const Path& file,
                      const std::vector<std::string>& overrides = {});

  const Path& file() const { return file_; }  // of the root only

  explicit operator bool() const;
  Config operator[](std::string_view key) const;

  // Refuses any key that `known` lacks, and suggests the nearest. Known keys are dotted paths from
  // here; a table in a list goes by the list's name, as in "data.sources.weight".
  void allow_only(const std::vector<std::string>& known,
                  const std::vector<KeyAlias>& aliases = {}) const;

  // Also takes a whole number written as 1e9.
  int64_t integer(int64_t least, int64_t most = int64_t{1} << 60) const;
  double number(double least, double most = std::numeric_limits<double>::max()) const;
  bool boolean() const;
  std::string text() const;
  std::string text_or_empty() const;
  std::variant<double, std::string> number_or_text() const;  // true and false count as text
  int64_t bytes() const;                                     // from 4096, "512 MiB", "4GB" or "4G"
  Path path() const;                 // absolute; relative to the file, or to the working folder
  double seconds() const;            // from 90, "90s", "23h50m", "2d" or "23:50:00"
  std::vector<Config> list() const;  // a lone value is a list of one
  size_t choice(const std::vector<std::string>& options) const;

  // Throws an InputError that starts with where this is, or where it would go.
  [[noreturn]] void refuse(const std::string& message) const;
  // As refuse, with "KEY = VALUE " before the message.
  [[noreturn]] void refuse_value(const std::string& message) const;

 private:
  explicit Config(std::shared_ptr<const ConfigNode> node) : node_(std::move(node)) {}
  [[noreturn]] void refuse_type(const std::string& wanted) const;

  std::shared_ptr<const ConfigNode> node_;
  Path file_;
};

// `text` as a TOML string, quotes included.
std::string toml_string(std::string_view text);

}  // namespace triax
