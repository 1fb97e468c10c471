// Typed access to the JSON files of a Hugging Face folder, with messages that name file and key.
#pragma once

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "base/format.h"
#include "base/python_json.h"
#include "model/checkpoint/checked_json.h"
#include "model/checkpoint/stored_model.h"

namespace triax::model {

constexpr int64_t hf_size_limit = int64_t{1} << 24;

// A null member counts as absent.
class HfObject {
 public:
  using Json = nlohmann::json;

  // A file that is absent is an empty object.
  HfObject(const Companions& files, const Path& folder, const std::string& name)
      : place_((folder / name).string() + ": ") {
    const auto file = files.find(name);
    if (file == files.end()) return;
    try {
      json_ = checked_json::parse(from_python_json(file->second));
    } catch (const InputError& error) {
      throw InputError("{}{}; mend it or fetch it again", place_, error.what());
    }
    if (!json_.is_object()) throw InputError("{}is not a JSON object", place_);
  }

  HfObject(Json json, std::string place) : json_(std::move(json)), place_(std::move(place)) {}

  // Gives absent members the values of `defaults`. Null ones stay null.
  void add_defaults(const Json& defaults) { json_.insert(defaults.begin(), defaults.end()); }

  const Json& json() const { return json_; }

  Json operator[](const std::string& key) const { return json_.value(key, Json()); }
  bool has(const std::string& key) const { return !(*this)[key].is_null(); }

  HfObject object(const std::string& key) const {
    if (has(key) && !(*this)[key].is_object()) refuse(key, "is not an object");
    return {has(key) ? (*this)[key] : Json::object(), place_ + key + "."};
  }

  int64_t size(const std::string& key, int64_t fallback, int64_t most = hf_size_limit) const {
    if (!has(key)) return fallback;
    const double value = number(key);
    if (value < 1 || value > static_cast<double>(most) || value != std::floor(value)) {
      refuse(key, "is not a whole number from 1 to " + format_count(most));
    }
    return static_cast<int64_t>(value);
  }

  // Without a fallback, it is required.
  double number(const std::string& key, std::optional<double> fallback = {}) const {
    if (!has(key) && fallback) return *fallback;
    const Json value = (*this)[key];
    if (!value.is_number() || value.get<double>() <= 0) refuse(key, "is not a positive number");
    return value.get<double>();
  }

  bool boolean(const std::string& key, bool fallback) const {
    if (has(key) && !(*this)[key].is_boolean()) refuse(key, "is not true or false");
    return has(key) ? (*this)[key].get<bool>() : fallback;
  }

  // Refuses the key unless it is absent or has one of these values.
  void allow(const std::string& key, const std::vector<Json>& values) const {
    if (!has(key) || std::ranges::count(values, (*this)[key]) > 0) return;
    std::vector<std::string> shown;
    shown.reserve(values.size());
    for (const Json& value : values) shown.push_back(value.dump());
    refuse(key, "is not supported; triax runs models with " + format_list(shown, "or"));
  }

  [[noreturn]] void refuse(const std::string& key, const std::string& cause) const {
    constexpr size_t most = 100;
    std::string value = to_python_json((*this)[key].dump(-1, ' ', true));
    if (value.size() > most) value = value.substr(0, most) + "...";
    throw InputError("{}{} = {} {}", place_, key, value, cause);
  }

 private:
  Json json_ = Json::object();
  std::string place_;
};

}  // namespace triax::model
