// The timings of this machine that earlier plans made, kept in the user's cache folder.
#pragma once

#include <map>
#include <string>

#include "base/files.h"

namespace triax::train {

// Of one call, on the slowest rank.
struct Timing {
  double flops = 0;
  double bytes = 0;
  double seconds = 0;
};

using Timings = std::map<std::string, Timing>;

// The file for this machine and this build of triax. `setting` is all else that the timings depend
// on.
Path timings_file(const std::string& setting);

// A file that is missing or damaged has none.
Timings read_timings(const Path& file);

// A failure only costs time, and gets a note.
void store_timings(const Path& file, const Timings& timings);

}  // namespace triax::train
