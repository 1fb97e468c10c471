#include "train/plan/cluster.h"

#include <algorithm>
#include <cmath>

#include "base/embedded.h"
#include "base/error.h"
#include "base/fields.h"
#include "base/format.h"
#include "runtime/device/cost.h"

namespace triax::train {
namespace {

// A roofline: the operation is bound by either arithmetic or memory bandwidth.
double bound_seconds(const Cluster& cluster, DType dtype, double share, const runtime::Cost& cost) {
  return std::max(cost.flops / (cluster.peak_flops(dtype) * share),
                  cost.bytes / cluster.memory_bytes_per_second());
}

// Megatron-LM in 2021 computed all scores, masked ones too, and kept them in memory. Going forward,
// two products touch each once, the softmax twice, and dropout twice and a byte of mask. Going
// back there are four products, and the softmax touches three values.
double unfused_attention_seconds(const Cluster& cluster, const runtime::Attention& op,
                                 bool backward) {
  const auto element = static_cast<double>(size_of(op.q.dtype));
  const double scores = static_cast<double>(op.q.rows) * op.heads() * op.keys();
  const runtime::Cost product{.flops = 2 * scores * op.head_size,
                              .bytes = element * scores + op.q.bytes() + op.k.bytes()};
  const double share = product_share(cluster, product_size(op.queries(), op.keys(), op.head_size));
  const double streamed = scores * ((backward ? 5 : 4) * element + 1);
  return (backward ? 4 : 2) * bound_seconds(cluster, op.q.dtype, share, product) +
         streamed / cluster.memory_bytes_per_second();
}

// The rules of runtime/backends/cuda/attention_calls.cpp, as they bear on training.
bool cudnn_takes(const Cluster& cluster, const runtime::Attention& op) {
  return op.q.dtype == DType::bf16 && op.head_size % 8 == 0 && op.cap == 0 &&
         (op.first_key ? cluster.fused_documents : op.queries() % 4 == 0);
}

bool cudnn_takes_gradient(const Cluster& cluster, const runtime::Attention& op) {
  return cudnn_takes(cluster, op) && op.head_size <= cluster.fused_head_size;
}

double tiled_attention_flops(const Cluster& cluster) {
  if (cluster.tiled_attention_tflops) return *cluster.tiled_attention_tflops * 1e12;
  constexpr double tensor_core_gain = 16;  // of an A100
  return cluster.attention_share * (cluster.fp32_tflops
                                        ? cluster.peak_flops(DType::fp32)
                                        : cluster.peak_flops(DType::bf16) / tensor_core_gain);
}

// A GPU's multiprocessors take a product's tiles in waves, and the last wave leaves some idle.
// Where that would cost over a third, libraries choose smaller tiles.
double busy_share(const Cluster& cluster, const Tensor& out) {
  if (cluster.multiprocessors == 0 || out.size() == 0) return 1;
  double best = 2.0 / 3;
  for (const auto& [height, width] : {std::pair(256, 128), {128, 256}}) {
    const int64_t tiles = ceil_div(out.rows, height) * ceil_div(out.cols, width);
    best = std::max(best, static_cast<double>(tiles) / round_up(tiles, cluster.multiprocessors));
  }
  return best;
}

// `cost` is that of one or more products like `op`.
double product_seconds(const Cluster& cluster, const runtime::Matmul& op,
                       const runtime::Cost& cost) {
  const double size = product_size(op.out.rows, op.out.cols, op.depth());
  return bound_seconds(cluster, op.a.dtype,
                       product_share(cluster, size) * busy_share(cluster, op.out), cost);
}

// The memory traffic of the passes that other software has not fused.
double unfused_bytes(const Cluster& cluster, const runtime::Operation& operation) {
  if (const auto* op = std::get_if<runtime::AdamW>(&operation); op && !cluster.fused_optimizer) {
    return 5.0 *
           op->master.bytes();  // to unscale and to clip the gradient, and to round the weight
  }
  const auto* grouped = std::get_if<runtime::GroupedMatmul>(&operation);
  const auto* op = grouped ? &grouped->stacked : std::get_if<runtime::Matmul>(&operation);
  if (op == nullptr || !op->transpose_a || !op->accumulate || cluster.fused_accumulation) return 0;
  return 2.0 * op->out.bytes() + op->out.size() * size_of(op->a.dtype);
}

double running_seconds(const Cluster& cluster, const runtime::Operation& operation) {
  const runtime::Cost cost = runtime::cost_of(operation);
  if (cost.flops == 0) return cost.bytes / cluster.memory_bytes_per_second();
  if (const auto* op = std::get_if<runtime::Matmul>(&operation))
    return product_seconds(cluster, *op, cost);
  if (const auto* op = std::get_if<runtime::GroupedMatmul>(&operation)) {
    // A dry run's groups are alike. A GPU launches each.
    const int64_t groups = std::max<int64_t>(1, std::min(op->groups(), op->starts.back()));
    return product_seconds(cluster, op->group(op->groups() - 1), cost) +
           (cluster.has_gpus ? groups - 1 : 0) * cluster.launch_microseconds / 1e6;
  }
  if (is_tiled_attention(cluster, operation)) {
    return std::max(cost.flops / tiled_attention_flops(cluster),
                    cost.bytes / cluster.memory_bytes_per_second());
  }
  const auto* backward = std::get_if<runtime::AttentionBackward>(&operation);
  const runtime::Attention& op =
      backward != nullptr ? backward->forward : std::get<runtime::Attention>(operation);
  return cluster.fused_attention ? bound_seconds(cluster, op.q.dtype, cluster.attention_share, cost)
                                 : unfused_attention_seconds(cluster, op, backward != nullptr);
}

}  // namespace

std::span<const EmbeddedFile> built_in_cluster_files();

void fields(FieldVisitor& visit, Cluster::NominalLink& link) {
  visit("gb_per_s", link.gb_per_s, between(1e-6, 1e9).required());
  visit("microseconds", link.microseconds, between(0, 1e9));
}

void fields(FieldVisitor& visit, Cluster::Efficiency& point) {
  visit("size", point.size, at_least(1).required());
  visit("share", point.share, above_zero(1).required());
}

void fields(FieldVisitor& visit, Cluster::Stack& stack) {
  visit("name", stack.name, required());
  visit("slowdown", stack.slowdown, between(0.01, 100).required());
  visit("fused_accumulation", stack.fused_accumulation);
}

void fields(FieldVisitor& visit, Cluster& c) {
  visit("name", c.name);
  visit("devices", [&](FieldVisitor& devices) {
    devices("kind", c.has_gpus, one_of({"cpu", "cuda"}));
    devices("per_node", c.per_node, between(1, 1 << 20).required());
    devices("multiprocessors", c.multiprocessors, between(1, 1 << 20));
    devices("memory", c.memory, byte_size().required());
    devices("memory_gb_per_s", c.memory_gb_per_s, between(1e-6, 1e9).required());
    devices("bf16_tflops", c.bf16_tflops, between(1e-9, 1e9));
    devices("fp32_tflops", c.fp32_tflops, between(1e-9, 1e9));
  });
  visit("links", [&](FieldVisitor& links) {
    links("inside_node", c.inside_node);
    links("between_nodes", c.between_nodes);
  });
  visit("efficiency", [&](FieldVisitor& efficiency) {
    efficiency("products", c.products, required());
    efficiency("attention", c.attention_share, above_zero(1));
    efficiency("tiled_attention_tflops", c.tiled_attention_tflops, between(1e-9, 1e9));
    efficiency("memory", c.memory_share, above_zero(1));
    efficiency("links", c.link_share, above_zero(1));
    efficiency("launch_microseconds", c.launch_microseconds, between(0, 1e9));
    efficiency("time_range", c.time_range, between(0.01, 100));
  });
  visit("software", [&](FieldVisitor& software) {
    software("fused_attention", c.fused_attention);
    software("fused_head_size", c.fused_head_size, at_least(1));
    software("fused_documents", c.fused_documents);
    software("fused_accumulation", c.fused_accumulation);
    software("fused_optimizer", c.fused_optimizer);
    software("overlap", c.overlaps, Rule().by_default(c.has_gpus ? 1 : 0));
    software("stacks", c.stacks);
  });
}

void validate(const Config& file, const Cluster& c) {
  if (!c.bf16_tflops && !c.fp32_tflops) {
    file["devices"].refuse("one of devices.bf16_tflops and devices.fp32_tflops is required");
  }
  if (c.time_range[0] > 1 || c.time_range[1] < 1) {
    file["efficiency"]["time_range"].refuse(
        "efficiency.time_range must include 1, as [0.9, 1.6] does");
  }
  const Config products = file["efficiency"]["products"];
  for (size_t i = 1; i < c.products.size(); ++i) {
    if (c.products[i].size > c.products[i - 1].size) continue;
    products.list()[i]["size"].refuse_value("must be above the size before it");
  }
}

std::string cluster_toml(Cluster c) { return settings_toml(list_settings(fields_of(c))); }

std::vector<std::string> built_in_clusters() {
  std::vector<std::string> names;
  for (const EmbeddedFile& file : built_in_cluster_files()) names.push_back(Path(file.name).stem());
  return names;
}

std::string cluster_text(const std::string& name_or_file) {
  const Path path = expand_home(name_or_file);
  std::error_code ignored;
  if (exists(path, ignored) && !is_directory(path, ignored)) return read_text_file(path, 1 << 20);
  for (const EmbeddedFile& file : built_in_cluster_files()) {
    if (file.name == name_or_file + ".toml") return std::string(file.text);
  }
  throw InputError("--cluster {}: is not a file, nor one of {}", name_or_file,
                   format_list(built_in_clusters(), "and"));
}

Cluster read_cluster(const Config& file) {
  Cluster c{.name = file.file().stem().string()};
  file.allow_only(list_keys(fields_of(c)));
  read_table(file, c);
  // The first release measured files without this key.
  if (c.name == measured_cluster_name && !file["efficiency"]["time_range"]) c.time_range = {1, 1};
  return c;
}

double product_size(double m, double n, double k) { return 3 / (1 / m + 1 / n + 1 / k); }

double product_share(const Cluster& cluster, double size) {
  const auto above =
      std::ranges::upper_bound(cluster.products, size, {}, &Cluster::Efficiency::size);
  if (above == cluster.products.begin()) return above->share;
  const Cluster::Efficiency& below = *std::prev(above);
  if (above == cluster.products.end()) return below.share;
  return std::lerp(below.share, above->share,
                   std::log(size / below.size) / std::log(above->size / below.size));
}

bool is_tiled_attention(const Cluster& cluster, const runtime::Operation& operation) {
  if (!cluster.has_gpus || !cluster.fused_attention) return false;
  if (const auto* op = std::get_if<runtime::Attention>(&operation))
    return !cudnn_takes(cluster, *op);
  const auto* op = std::get_if<runtime::AttentionBackward>(&operation);
  return op != nullptr && !cudnn_takes_gradient(cluster, op->forward);
}

double operation_seconds(const Cluster& cluster, const runtime::Operation& operation) {
  return cluster.launch_microseconds / 1e6 + running_seconds(cluster, operation) +
         unfused_bytes(cluster, operation) / cluster.memory_bytes_per_second();
}

// A group's members on one node pool their links to the other nodes.
Link link_of_group(const Cluster& cluster, int size, int stride) {
  const Link inside_node = cluster.link(true);
  if (int64_t{size} * stride <= cluster.per_node) return inside_node;
  const int on_node = std::max(1, cluster.per_node / stride);
  Link link = cluster.link(false);
  if (on_node > 1) {
    link.bytes_per_second = std::min(inside_node.bytes_per_second, on_node * link.bytes_per_second);
  }
  return link;
}

Link link_between(const Cluster& cluster, int rank, int other_rank) {
  return cluster.link(rank / cluster.per_node == other_rank / cluster.per_node);
}

// A ring's traffic and a tree's latency, which is what libraries get by switching between them.
double collective_seconds(const Link& link, runtime::Collective::Kind kind, double bytes,
                          int ranks) {
  const int passes = kind == runtime::Collective::Kind::all_reduce ? 2 : 1;
  return passes *
         (link.latency * std::log2(ranks) + bytes * (ranks - 1) / ranks / link.bytes_per_second);
}

double message_seconds(const Link& link, double bytes) {
  return link.latency + bytes / link.bytes_per_second;
}

}  // namespace triax::train
