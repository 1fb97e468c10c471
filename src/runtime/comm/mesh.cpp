#include "runtime/comm/mesh.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "base/format.h"

namespace triax::runtime {
namespace {

int index_along(Axis axis, const MeshCoordinate& own, const Layout& layout) {
  if (axis == Axis::expert) return own.data % layout.expert;
  if (axis == Axis::expert_data) return own.data / layout.expert;
  if (axis == Axis::context) return own.context;
  return axis == Axis::tensor ? own.tensor : own.pipeline;
}

// Sets that differ only by an axis that the layout does not use share a group.
AxisSet in_use(AxisSet axes, const Layout& layout) {
  if (layout.context == 1 && axes != Axis::context) axes = axes.without(Axis::context);
  return layout.expert == 1 && axes.has(Axis::expert_data) ? axes.with(Axis::expert) : axes;
}

std::string name_of(AxisSet axes) {
  std::vector<std::string> names;
  for (const auto& [axis, name] : {std::pair(Axis::tensor, "tensor"),
                                   {Axis::context, "context"},
                                   {Axis::data, "data"},
                                   {Axis::expert, "expert"},
                                   {Axis::expert_data, "expert data"},
                                   {Axis::pipeline, "pipeline"}}) {
    if (!axes.has(axis)) continue;
    names.emplace_back(name);
    axes = axes.without(axis);
  }
  return format_list(names, "and");
}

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

int Layout::extent(Axis axis) const {
  if (axis == Axis::expert) return expert;
  if (axis == Axis::expert_data) return data / expert;
  if (axis == Axis::context) return context;
  return axis == Axis::tensor ? tensor : pipeline;
}

std::string Layout::describe() const {
  return fmt::format("tensor {}{} x pipeline {} x data {}{}", tensor,
                     context > 1 ? fmt::format(" x context {}", context) : "", pipeline, data,
                     expert > 1 ? fmt::format(", expert {}", expert) : "");
}

std::vector<MeshCoordinate> assign_coordinates(const Layout& layout,
                                               const std::vector<std::string>& nodes) {
  ensure(layout.ranks() == std::ssize(nodes), "the layout uses every rank");
  std::vector<MeshCoordinate> coordinates(nodes.size());
  int slot = 0;
  for (const int rank : ranks_by_node(nodes)) {
    const int replica = slot / (layout.tensor * layout.context);
    coordinates[rank] = {.tensor = slot % layout.tensor,
                         .pipeline = replica / layout.data,
                         .data = replica % layout.data,
                         .context = slot / layout.tensor % layout.context};
    ++slot;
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
  for (const AxisSet axes : {AxisSet(Axis::data), replica_axes, expert_replica_axes})
    owner_of(axes);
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
  axes = in_use(axes, layout);
  std::unique_ptr<Group>& owner = groups_[axes];
  if (owner) return owner;
  FlatIndex inside;   // this rank within its group
  FlatIndex outside;  // its group among all such groups
  for (const Axis axis : all_axes) {
    (axes.has(axis) ? inside : outside)
        .add_axis(index_along(axis, coordinate, layout), layout.extent(axis));
  }
  owner = make_group_ ? make_group_(inside.index, inside.size)
                      : world.split(outside.index, inside.index, name_of(axes));
  return owner;
}

}  // namespace triax::runtime
