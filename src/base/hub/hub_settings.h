// Where the Hugging Face Hub and its cache are, and how long to wait for it.
#pragma once

#include <string>

#include "base/files.h"

namespace triax {

struct HubSettings {
  // From the variables that huggingface_hub reads.
  static HubSettings from_environment();

  Path cache;
  std::string endpoint = "https://huggingface.co";
  std::string token;
  bool offline = false;
  double answer_seconds = 10;  // the wait for a small answer
  double stall_seconds = 30;   // the wait for a download that makes no progress
  double retry_seconds = 1;    // the first pause after a failure; each one after is twice as long
};

}  // namespace triax
