// The seconds that one operation, collective or message takes on a cluster.
#pragma once

#include "runtime/comm/mesh.h"
#include "train/plan/cluster.h"

namespace triax::train {

// The harmonic mean of a product's three sides, which is 1.5 times its FLOPs for each value that it
// touches.
double product_size(double m, double n, double k);

// Linear in the logarithm of the size between the cluster's points, and level beyond them.
double product_share(const Cluster& cluster, double size);

double operation_seconds(const Cluster& cluster, const runtime::Operation& operation);

// The effective link of a group of `size` ranks that lie `stride` apart, with each node's ranks
// consecutive.
Link link_of_group(const Cluster& cluster, int size, int stride);
Link link_between(const Cluster& cluster, int rank, int other_rank);

double collective_seconds(const Link& link, runtime::Collective::Kind kind, double bytes,
                          int ranks);
double message_seconds(const Link& link, double bytes);

}  // namespace triax::train
