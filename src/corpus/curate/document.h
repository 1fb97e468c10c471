// A document on its way through the stages.
#pragma once

#include <string>

namespace triax::corpus::curate {

struct Document {
  std::string id;      // as JSON, so that a number stays one
  std::string fields;  // its other JSON members, each with a comma before it
  std::string text;    // valid UTF-8
};

}  // namespace triax::corpus::curate
