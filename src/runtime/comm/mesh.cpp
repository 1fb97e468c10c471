#include "runtime/comm/mesh.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "base/error.h"

namespace triax::runtime {
namespace {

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

std::vector<MeshCoordinate> place_ranks(const Layout& layout,
                                        const std::vector<std::string>& nodes) {
  ensure(layout.ranks() == std::ssize(nodes), "the layout uses every rank");
  std::vector<MeshCoordinate> places(nodes.size());
  int slot = 0;
  for (const int rank : ranks_by_node(nodes)) {
    places[rank] = {.tensor = slot % layout.tensor,
                    .pipeline = slot / (layout.tensor * layout.data),
                    .data = slot / layout.tensor % layout.data};
    ++slot;
  }
  return places;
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
      place(place_ranks(layout, nodes)[world.rank()]),
      tensor(world.split(place.pipeline * layout.data + place.data, place.tensor, "tensor")),
      pipeline(world.split(place.data * layout.tensor + place.tensor, place.pipeline, "pipeline")),
      data(world.split(place.pipeline * layout.tensor + place.tensor, place.data, "data")) {
  const bool is_last = place.pipeline == layout.pipeline - 1;
  ends = pipeline->split(is_last ? 0 : place.pipeline, place.pipeline, "tied embedding");
}

Mesh::Mesh(Group& all_ranks, const Layout& shape, const MeshCoordinate& own,
           const GroupMaker& make_group)
    : world(all_ranks),
      layout(shape),
      place(own),
      tensor(make_group(place.tensor, layout.tensor)),
      pipeline(make_group(place.pipeline, layout.pipeline)),
      data(make_group(place.data, layout.data)) {
  const bool is_last = place.pipeline == layout.pipeline - 1;
  const bool has_partner = is_last != (place.pipeline == 0);
  ends = has_partner ? make_group(is_last ? 1 : 0, 2) : make_group(0, 1);
}

}  // namespace triax::runtime
