// What a plan knows of the hardware and its software. docs/planning.md lists the keys.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "base/config.h"
#include "runtime/comm/mesh.h"
#include "runtime/device/device.h"

namespace triax::train {

struct Link {
  double bytes_per_second = 0;  // of one device, each way
  double latency = 0;           // seconds
};

// The members are the keys of a cluster file, in its units. The methods give the rates that are
// reached, in bytes, FLOPs and seconds.
struct Cluster {
  struct NominalLink {
    double gb_per_s = 0;
    double microseconds = 0;
  };
  // The share of the peak that a product reaches, by its product_size.
  struct Efficiency {
    double size;
    double share;
  };
  // Other software, under which a step takes `slowdown` times as long.
  struct Stack {
    std::string name;
    double slowdown = 1;
    std::optional<bool> fused_accumulation;  // in the place of the cluster's
  };

  std::string name;
  bool has_gpus = true;
  int per_node = 1;         // devices
  int multiprocessors = 0;  // of a GPU; 0 if `products` allows for idle ones already
  int64_t memory = 0;       // bytes that a rank may reserve
  double memory_gb_per_s = 0;
  std::optional<double> bf16_tflops;  // absent if the devices lack the type
  std::optional<double> fp32_tflops;
  NominalLink inside_node;
  NominalLink between_nodes;
  std::vector<Efficiency> products;  // by rising size
  double attention_share = 0.4;
  std::optional<double> tiled_attention_tflops;  // reached, on a GPU
  double memory_share = 0.8;
  double link_share = 0.8;
  double launch_microseconds = 0;  // of any operation
  // The least and the most that a real time is taken to be, as multiples of the predicted one.
  std::array<double, 2> time_range = {0.9, 1.6};
  bool fused_attention = true;
  int64_t fused_head_size = 128;   // the widest of which cuDNN has a gradient
  bool fused_documents = false;    // whether it has one under document masks
  bool fused_accumulation = true;  // whether a product adds to the weight's gradient itself
  bool fused_optimizer = true;     // whether scaling, clipping and rounding are part of Adam's pass
  bool overlaps = true;            // whether communication proceeds while a device computes
  std::vector<Stack> stacks;
  double slowdown = 1;  // not a key: that of the stack which the run file names

  bool is_estimated() const { return time_range[0] != 1 || time_range[1] != 1; }
  double peak_flops(DType dtype) const {
    return (dtype == DType::bf16 ? bf16_tflops : fp32_tflops).value_or(0) * 1e12;
  }
  double memory_bytes_per_second() const { return memory_gb_per_s * 1e9 * memory_share; }
  Link link(bool is_inside_node) const {
    const NominalLink& nominal = is_inside_node ? inside_node : between_nodes;
    return {nominal.gb_per_s * 1e9 * link_share, nominal.microseconds / 1e6};
  }
  runtime::DeviceTuning tuning() const {
    runtime::DeviceTuning tuning = has_gpus ? runtime::gpu_tuning : runtime::DeviceTuning();
    tuning.fuses = tuning.fuses && fused_attention;  // software that lacks the one lacks the others
    return tuning;
  }
};

constexpr const char* measured_cluster_name = "this machine";

std::vector<std::string> built_in_clusters();

// The text of a file, or else of the built-in cluster with that name. Throws InputError.
std::string cluster_text(const std::string& name_or_file);

Cluster read_cluster(const Config& file);
std::string cluster_toml(Cluster c);

// The harmonic mean of a product's three sides, which is 1.5 times its FLOPs for each value that it
// touches.
double product_size(double m, double n, double k);

// Linear in the logarithm of the size between the cluster's points, and level beyond them.
double product_share(const Cluster& cluster, double size);

// Whether it is attention that a GPU would not give to cuDNN, but to triax's own kernels, which use
// no tensor cores.
bool is_tiled_attention(const Cluster& cluster, const runtime::Operation& operation);

double operation_seconds(const Cluster& cluster, const runtime::Operation& operation);

// The effective link of a group of `size` ranks that lie `stride` apart, with each node's ranks
// consecutive.
Link link_of_group(const Cluster& cluster, int size, int stride);
Link link_between(const Cluster& cluster, int rank, int other_rank);

double collective_seconds(const Link& link, runtime::Collective::Kind kind, double bytes,
                          int ranks);
double message_seconds(const Link& link, double bytes);

}  // namespace triax::train
