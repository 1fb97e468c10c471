// Joins the WARC records that a crawler stored in several segments, which may lie in several files.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>

#include "corpus/curate/input_reader.h"

namespace triax::corpus::curate {

bool is_segment(const WarcRecord& record);

class SegmentJoiner {
 public:
  // Gives the whole record once it has all its segments.
  std::optional<InputRecord> add(InputRecord segment);

  bool is_waiting() const { return !waiting_.empty(); }
  bool waits_for(const WarcRecord& segment) const;
  bool is_full() const;

  // The record that has waited longest, as damage.
  InputRecord give_up();

 private:
  struct Waiting {
    std::string id;
    std::map<int64_t, InputRecord> segments;  // by number
    int64_t bytes = 0;
  };

  std::deque<Waiting> waiting_;
};

}  // namespace triax::corpus::curate
