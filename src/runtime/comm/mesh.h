// The tensor × context × pipeline × data arrangement of ranks, and the groups that are cut from it.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "runtime/comm/group.h"

namespace triax::runtime {

// Data ranks form two axes: those that deal the experts among them, and those that then hold the
// same experts.
enum class Axis {
  tensor = 1,
  context = 2,
  expert = 4,
  expert_data = 8,
  data = expert | expert_data,
  pipeline = 16,
};

// From the axis with the most traffic, whose ranks are neighbours, to that with the least.
inline constexpr std::array all_axes = {Axis::tensor, Axis::context, Axis::expert,
                                        Axis::expert_data, Axis::pipeline};

class AxisSet {
 public:
  constexpr AxisSet() = default;
  constexpr AxisSet(Axis axis) : bits_(static_cast<unsigned>(axis)) {}
  constexpr AxisSet(std::initializer_list<Axis> axes) {
    for (const Axis axis : axes) bits_ |= AxisSet(axis).bits_;
  }

  constexpr bool has(Axis axis) const { return with(axis) == *this; }
  constexpr AxisSet with(Axis axis) const { return Axis(bits_ | AxisSet(axis).bits_); }
  constexpr AxisSet without(Axis axis) const { return Axis(bits_ & ~AxisSet(axis).bits_); }
  constexpr auto operator<=>(const AxisSet&) const = default;

 private:
  unsigned bits_ = 0;
};

// The ranks that give different tokens to the same shard of a parameter, and of an expert's.
inline constexpr AxisSet replica_axes = {Axis::context, Axis::data};
inline constexpr AxisSet expert_replica_axes = {Axis::context, Axis::expert_data};

// The number of ranks along each axis.
struct Layout {
  int tensor = 1;
  int pipeline = 1;
  int data = 1;
  int context = 1;
  int expert = 1;  // divides data

  int ranks() const { return tensor * context * pipeline * data; }
  int extent(Axis axis) const;
  // As in: tensor 2 x context 4 x pipeline 1 x data 8, expert 2.
  std::string describe() const;
};

// A rank's index along each axis.
struct MeshCoordinate {
  int tensor = 0;
  int pipeline = 0;
  int data = 0;
  int context = 0;
};

// Gives each rank its coordinate from the node that it runs on. With ranks sorted by node, tensor
// ranks are neighbours, context and data ranks come next and the pipeline crosses nodes, in falling
// order of traffic.
std::vector<MeshCoordinate> assign_coordinates(const Layout& layout,
                                               const std::vector<std::string>& nodes);

// Whether some tensor group has ranks on more than one node.
bool tensor_groups_span_nodes(const Layout& layout, const std::vector<std::string>& nodes);

// Makes a group in which the caller has `rank`, without communicating.
using GroupMaker = std::function<std::unique_ptr<Group>(int rank, int size)>;

class Mesh {
 public:
  // Collective over `all_ranks`, which must outlive the mesh.
  Mesh(Group& all_ranks, const Layout& shape);
  // One rank alone, for a dry run.
  Mesh(Group& all_ranks, const Layout& shape, const MeshCoordinate& own, GroupMaker make_group);

  // The ranks whose coordinates differ from this rank's only along `axes`. Those of each single
  // axis and of the replica axes exist from the start. For any other set, the first call is
  // collective over the world.
  Group& group(AxisSet axes) const { return *owner_of(axes); }
  // The same, for a caller that replaces it with a wrapper.
  std::unique_ptr<Group>& owner_of(AxisSet axes) const;

  Group& world;
  Layout layout;
  std::vector<std::string> nodes;  // by world rank
  MeshCoordinate coordinate;
  // The first and last pipeline ranks, which both hold a tied embedding. Others are alone in it.
  std::unique_ptr<Group> ends;

 private:
  GroupMaker make_group_;  // set only in a dry run
  mutable std::map<AxisSet, std::unique_ptr<Group>> groups_;
};

}  // namespace triax::runtime
