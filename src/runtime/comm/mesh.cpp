#include "runtime/comm/mesh.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"

namespace triax::runtime {
namespace {

constexpr std::array axis_names = {"tensor", "data", "pipeline"};

// A position in a grid of several axes, of which the first varies fastest.
struct FlatIndex {
  int index = 0;
  int size = 1;

  void add_axis(int coordinate, int extent) {
    index += coordinate * size;
    size *= extent;
  }
};

// Ranks with those of a node together. Nodes keep the order in which the launcher first used them.
std::vector<int> ranks_by_node(const std::vector<std::string>& nodes) {
  std::map<std::string, int> first_rank;
  for (size_t rank = 0; rank < nodes.size(); ++rank) first_rank.emplace(nodes[rank], rank);
  std::vector<int> ranks(nodes.size());
  std::iota(ranks.begin(), ranks.end(), 0);
  std::ranges::stable_sort(ranks, {}, [&](int rank) { return first_rank.at(nodes[rank]); });
  return ranks;
}

}  // namespace

std::vector<MeshCoordinate> assign_coordinates(const Layout& layout,
                                               const std::vector<std::string>& nodes) {
  ensure(layout.ranks() == std::ssize(nodes), "the layout uses every rank");
  std::vector<MeshCoordinate> coordinates(nodes.size());
  int slot = 0;
  for (const int rank : ranks_by_node(nodes)) {
    int rest = slot++;
    for (const Axis axis : all_axes) {
      along(axis, coordinates[rank]) = rest % along(axis, layout);
      rest /= along(axis, layout);
    }
  }
  return coordinates;
}

bool tensor_groups_span_nodes(const Layout& layout, const std::vector<std::string>& nodes) {
  const std::vector<int> ranks = ranks_by_node(nodes);
  for (size_t first = 0; first < ranks.size(); first += layout.tensor) {
    if (nodes[ranks[first]] != nodes[ranks[first + layout.tensor - 1]]) return true;
  }
  return false;
}

Mesh::Mesh(Group& all_ranks, const Layout& shape)
    : world(all_ranks),
      layout(shape),
      nodes(world.gather_bytes(world.node())),
      coordinate(assign_coordinates(layout, nodes)[world.rank()]) {
  for (const Axis axis : all_axes) owner_of(axis);
  const bool is_last = coordinate.pipeline == layout.pipeline - 1;
  ends = group(Axis::pipeline)
             .split(is_last ? 0 : coordinate.pipeline, coordinate.pipeline, "tied embedding");
}

Mesh::Mesh(Group& all_ranks, const Layout& shape, const MeshCoordinate& own, GroupMaker make_group)
    : world(all_ranks), layout(shape), coordinate(own), make_group_(std::move(make_group)) {
  const bool is_last = coordinate.pipeline == layout.pipeline - 1;
  const bool has_partner = is_last != (coordinate.pipeline == 0);
  ends = has_partner ? make_group_(is_last ? 1 : 0, 2) : make_group_(0, 1);
}

std::unique_ptr<Group>& Mesh::owner_of(AxisSet axes) const {
  std::unique_ptr<Group>& owner = groups_[axes];
  if (owner) return owner;
  FlatIndex inside;   // this rank within its group
  FlatIndex outside;  // its group among all such groups
  std::string name;
  for (const Axis axis : all_axes) {
    (axes.has(axis) ? inside : outside).add_axis(along(axis, coordinate), along(axis, layout));
    if (!axes.has(axis)) continue;
    name += fmt::format("{}{}", name.empty() ? "" : " and ", axis_names[static_cast<int>(axis)]);
  }
  owner = make_group_ ? make_group_(inside.index, inside.size)
                      : world.split(outside.index, inside.index, name);
  return owner;
}

}  // namespace triax::runtime
