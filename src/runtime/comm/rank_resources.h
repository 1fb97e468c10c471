// What the launcher gives each rank to work with.
#pragma once

#include <memory>

#include "base/progress.h"
#include "runtime/comm/mesh.h"
#include "runtime/device/device.h"

namespace triax::runtime {

// Running one rank's real code alone, on a back end and a transport that compute and move nothing.
struct DryRun {
  Device& device;
  GroupMaker make_group;
};

// What a rank at `coordinate` runs on in a dry run.
struct DryRank {
  DryRank(const DryRun& dry_run, const Layout& layout, const MeshCoordinate& coordinate)
      : world(dry_run.make_group(0, 1)),
        mesh(*world, layout, coordinate, dry_run.make_group),
        stream(dry_run.device.open_stream(1)) {}

  std::unique_ptr<Group> world;
  Mesh mesh;
  std::unique_ptr<Stream> stream;
};

struct RankResources {
  Group& world;
  Device& device;
  DryRun dry_run;  // with the tuning of `device`
  int cores;       // this rank's share
};

// The first rank speaks for all, whose blocks have the same shapes.
inline void print_notes(Stream& stream, const Group& world) {
  for (const std::string& line : stream.take_notes()) {
    if (world.rank() == 0) note("note: " + line);
  }
}

}  // namespace triax::runtime
