#include "base/config_node.h"

#include <toml++/toml.h>

#include <algorithm>
#include <charconv>
#include <sstream>

#include "base/config.h"
#include "base/error.h"

namespace triax {
namespace {

// Where a tree's text came from.
struct Origin {
  std::string name;
  Path folder;
  bool has_lines;
};

ConfigNode::Pointer convert(const toml::node& from, const std::string& key, const Origin& origin) {
  auto node = std::make_shared<ConfigNode>();
  node->key = key;
  node->folder = origin.folder;
  node->place = origin.name;
  if (origin.has_lines && !key.empty()) node->place += fmt::format(":{}", from.source().begin.line);

  if (const auto* table = from.as_table()) {
    auto& entries = node->value.emplace<ConfigNode::Table>();
    for (const auto& [name, child] : *table) {
      entries.emplace(name.str(), convert(child, node->key_of(name.str()), origin));
    }
  } else if (const auto* array = from.as_array()) {
    auto& items = node->value.emplace<ConfigNode::List>();
    for (const toml::node& item : *array) items.push_back(convert(item, key, origin));
  } else if (from.is_boolean()) {
    node->value = from.as_boolean()->get();
  } else if (from.is_integer()) {
    node->value = from.as_integer()->get();
  } else if (from.is_floating_point()) {
    node->value = from.as_floating_point()->get();
  } else if (from.is_string()) {
    node->value = from.as_string()->get();
  } else {  // a date or a time, such as a limit of 12:00:00
    std::ostringstream text;
    from.visit([&](const auto& value) { text << value; });
    node->value = text.str();
  }
  return node;
}

// The usual causes of a syntax error, in words that say what to do.
std::string syntax_hint(std::string_view text, const toml::source_position& position) {
  for (size_t line = 1; line < position.line; ++line) {
    text.remove_prefix(std::min(text.find('\n'), text.size() - 1) + 1);
  }
  const std::string_view line = text.substr(0, text.find('\n'));
  const auto has = [&](std::string_view part) { return line.find(part) != std::string_view::npos; };
  if (line.substr(0, line.size() - 1).find('\r') != std::string_view::npos) {
    return "; the lines end in CR alone, which TOML does not allow; save the file with LF or CRLF";
  }
  if (has("“") || has("”") || has("‘") || has("’")) return "; use straight quotes, not curly ones";
  if (has("\xc2\xa0")) return "; the line has a no-break space, where a plain one is needed";
  if (has("\\")) return "; write paths with / or inside 'single quotes'";
  if (has("True") || has("False")) return "; write true and false in lower case";
  if (!has("=") && has(":")) return "; a run file is TOML: write key = value";
  if (has("=") && !has("\"") && !has("'")) return "; text needs quotes, and numbers look like 0.5";
  return {};
}

ConfigNode::Pointer parse_override(const std::string& key, const std::string& text) {
  const Origin origin{"--set " + key, std::filesystem::current_path(), false};
  toml::table table;
  try {
    table = toml::parse("value = " + text);
  } catch (const toml::parse_error& error) {
    if (text.starts_with('[') || text.starts_with('{')) {
      throw InputError("{}: {}", origin.name, error.description());
    }
    table.insert("value", text);
  }
  ConfigNode::Pointer node = convert(*table.get("value"), key, origin);
  if (!table.get("value")->is_array() && !table.get("value")->is_table()) node->typed = text;
  return node;
}

// The slot that `name` selects in a table, or in a list if it is an index.
ConfigNode::Pointer& override_slot(ConfigNode& parent, const std::string& name,
                                   const std::string& key) {
  if (auto* table = std::get_if<ConfigNode::Table>(&parent.value)) return (*table)[name];
  auto* list = std::get_if<ConfigNode::List>(&parent.value);
  if (list == nullptr) throw InputError("--set {}: {} is not a table", key, parent.key);
  size_t index = list->size();
  const char* end = name.data() + name.size();
  if (std::from_chars(name.data(), end, index).ptr != end || index >= list->size()) {
    throw InputError("--set {}: {} is a list of {}; pick an item by its index, from 0", key,
                     parent.key, list->size());
  }
  return (*list)[index];
}

std::string trimmed(std::string_view text) {
  const size_t first = text.find_first_not_of(' ');
  if (first == std::string_view::npos) return {};
  return std::string(text.substr(first, text.find_last_not_of(' ') - first + 1));
}

}  // namespace

ConfigNode::Pointer parse_toml(std::string_view text, const Path& file) {
  try {
    return convert(toml::parse(text), "", {file.string(), absolute(file).parent_path(), true});
  } catch (const toml::parse_error& error) {
    const toml::source_position& position = error.source().begin;
    throw InputError("{}:{}:{}: {}{}", file.string(), position.line, position.column,
                     error.description(), syntax_hint(text, position));
  }
}

void apply_override(ConfigNode& root, const std::string& assignment) {
  const size_t equals = assignment.find('=');
  const std::string key = trimmed(std::string_view(assignment).substr(0, equals));
  if (equals == std::string::npos || key.empty()) {
    throw InputError("--set {}: expected KEY=VALUE, such as train.steps=100", assignment);
  }
  ConfigNode* parent = &root;
  size_t begin = 0;
  for (size_t dot = key.find('.'); dot != std::string::npos; dot = key.find('.', begin)) {
    ConfigNode::Pointer& child = override_slot(*parent, key.substr(begin, dot - begin), key);
    if (!child) {
      child = std::make_shared<ConfigNode>(ConfigNode{
          .value = ConfigNode::Table(), .key = key.substr(0, dot), .place = "--set " + key});
    }
    parent = child.get();
    begin = dot + 1;
  }
  override_slot(*parent, key.substr(begin), key) =
      parse_override(key, trimmed(std::string_view(assignment).substr(equals + 1)));
}

std::string toml_string(std::string_view text) {
  std::string quoted = "\"";
  for (const char letter : text) {
    if (letter == '"' || letter == '\\') quoted += '\\';
    const bool control = static_cast<unsigned char>(letter) < 0x20 || letter == 0x7f;
    quoted += control ? fmt::format("\\u{:04x}", static_cast<int>(letter)) : std::string(1, letter);
  }
  return quoted + '"';
}

}  // namespace triax
