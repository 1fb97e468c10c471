// What a plan knows of the hardware and its software. docs/planning.md lists the keys.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/config.h"
#include "runtime/device/device.h"

namespace triax::train {

struct Link {
  double bytes_per_second = 0;  // of one device, each way
  double latency = 0;           // seconds
};

struct Cluster {
  // The share of the peak that a product reaches, by its product_size.
  struct Efficiency {
    double size;
    double share;
  };

  std::string name;
  bool has_gpus = true;
  int per_node = 1;    // devices
  int64_t memory = 0;  // that a rank may reserve
  std::map<DType, double> peak_flops;
  std::vector<Efficiency> products;  // by rising size
  double attention_share = 0;
  // These three are what is reached, not the nominal figures.
  double memory_bytes_per_second = 0;
  Link inside_node;
  Link between_nodes;
  double launch_seconds = 0;  // of any operation

  bool fused_attention = true;
  bool overlaps = true;                  // whether communication proceeds while a device computes
  std::map<std::string, double> stacks;  // how many times as long a step takes under each
  double slowdown = 1;                   // that of the stack in use

  runtime::DeviceTuning tuning() const {
    return has_gpus ? runtime::gpu_tuning : runtime::DeviceTuning();
  }
};

std::vector<std::string> built_in_clusters();

// Of a file, or else of the built-in cluster with that name. Throws InputError.
std::string cluster_text(const std::string& name_or_file);

Cluster read_cluster(const Config& file);

}  // namespace triax::train
