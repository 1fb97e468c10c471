// Writes curves as an event file that TensorBoard reads.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "base/descriptors.h"

namespace triax::train {

class TensorboardLog {
 public:
  // Starts a new file in `folder`, which it makes. TensorBoard joins it to those before.
  explicit TensorboardLog(const Path& folder);

  // Hides what was logged for later steps, which will be taken again.
  void go_on_from(int64_t step);

  void add(int64_t step, const std::map<std::string, double>& values);

 private:
  void write_event(int64_t step, const std::string& content);

  WritableFile file_;
};

}  // namespace triax::train
