// Turns a sample's tokens into text as they come, and ends it at the first stop string.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "base/unicode.h"

namespace triax::model {

class StopFilter {
 public:
  // The stop strings are valid UTF-8, are not empty, and outlive the filter.
  explicit StopFilter(std::span<const std::string> stop_strings) : stop_strings_(stop_strings) {}

  // Each gives the valid UTF-8 that is now certain. What may yet begin a stop string is held back.
  std::string push(std::string_view token_bytes);
  std::string finish();

  bool stopped() const { return stopped_; }

 private:
  std::string release(std::string_view text);

  std::span<const std::string> stop_strings_;
  Utf8Stream characters_;
  std::string held_;
  bool stopped_ = false;
};

}  // namespace triax::model
