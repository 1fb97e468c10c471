// The tree behind Config, which keeps the TOML library in one source file.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/files.h"

namespace triax {

struct ConfigNode {
  using Pointer = std::shared_ptr<ConfigNode>;
  using List = std::vector<Pointer>;
  using Table = std::map<std::string, Pointer, std::less<>>;

  std::variant<std::monostate, bool, int64_t, double, std::string, List, Table> value;
  std::string key;    // dotted, from the root
  std::string place;  // "run.toml:14" or "--set train.steps"
  Path folder;        // what paths here are relative to
  std::string typed;  // an override's text, for when text is wanted and it looks like a number

  std::string key_of(std::string_view child) const {
    return key.empty() ? std::string(child) : key + "." + std::string(child);
  }
};

ConfigNode::Pointer parse_toml(std::string_view text, const Path& file);
void apply_override(ConfigNode& root, const std::string& assignment);

}  // namespace triax
