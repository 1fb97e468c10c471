#include "model/infer/stop_filter.h"

#include <algorithm>
#include <utility>

namespace triax::model {
namespace {

// The start of the longest suffix of `text` that is a prefix of `stop`, or else the text's size.
size_t unfinished_match(std::string_view text, std::string_view stop) {
  size_t start = text.size() - std::min(text.size(), stop.size());
  while (!stop.starts_with(text.substr(start))) ++start;
  return start;
}

}  // namespace

std::string StopFilter::push(std::string_view token_bytes) {
  return release(characters_.push(token_bytes));
}

std::string StopFilter::finish() {
  const std::string text = release(characters_.finish());
  return text + std::exchange(held_, {});
}

std::string StopFilter::release(std::string_view text) {
  if (stopped_) return {};
  held_ += text;
  size_t match = std::string::npos;
  size_t certain = held_.size();
  for (const std::string& stop : stop_strings_) {
    match = std::min(match, held_.find(stop));
    certain = std::min(certain, unfinished_match(held_, stop));
  }
  stopped_ = match != std::string::npos;
  std::string released = held_.substr(0, stopped_ ? match : certain);
  held_.erase(0, stopped_ ? held_.size() : certain);
  return released;
}

}  // namespace triax::model
