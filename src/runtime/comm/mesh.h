// The tensor × pipeline × data arrangement of ranks, and a rank's groups along each axis.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "runtime/comm/group.h"

namespace triax::runtime {

struct Layout {
  int tensor = 1;
  int pipeline = 1;
  int data = 1;

  int ranks() const { return tensor * pipeline * data; }
};

// A rank's index along each axis.
struct MeshCoordinate {
  int tensor = 0;
  int pipeline = 0;
  int data = 0;
};

// Gives each rank its place from the node that it runs on. With ranks sorted by node, tensor ranks
// are neighbours, data ranks come next and the pipeline crosses nodes, in falling order of traffic.
std::vector<MeshCoordinate> place_ranks(const Layout& layout,
                                        const std::vector<std::string>& nodes);

// Whether some tensor group has ranks on more than one node.
bool tensor_groups_span_nodes(const Layout& layout, const std::vector<std::string>& nodes);

// Makes a group in which the caller has `rank`, without communicating.
using GroupMaker = std::function<std::unique_ptr<Group>(int rank, int size)>;

struct Mesh {
  // Collective over `all_ranks`, which must outlive the mesh.
  Mesh(Group& all_ranks, const Layout& shape);
  // One place alone, for a dry run.
  Mesh(Group& all_ranks, const Layout& shape, const MeshCoordinate& own,
       const GroupMaker& make_group);

  Group& world;
  Layout layout;
  std::vector<std::string> nodes;  // by world rank
  MeshCoordinate place;
  std::unique_ptr<Group> tensor;
  std::unique_ptr<Group> pipeline;
  std::unique_ptr<Group> data;
  // The first and last pipeline ranks, which both hold a tied embedding. Others are alone in it.
  std::unique_ptr<Group> ends;
};

}  // namespace triax::runtime
