#include "train/plan/cluster.h"

#include "base/embedded.h"
#include "base/error.h"
#include "base/format.h"
#include "train/config/run_fields.h"

namespace triax::train {

std::span<const EmbeddedFile> built_in_cluster_files();

namespace {

// clang-format off
const std::vector<std::string> cluster_keys = {
    "name",
    "devices.kind", "devices.per_node", "devices.memory", "devices.memory_gb_per_s",
    "devices.bf16_tflops", "devices.fp32_tflops",
    "links.inside_node.gb_per_s", "links.inside_node.microseconds",
    "links.between_nodes.gb_per_s", "links.between_nodes.microseconds",
    "efficiency.products.size", "efficiency.products.share", "efficiency.attention",
    "efficiency.memory", "efficiency.links", "efficiency.launch_microseconds",
    "software.fused_attention", "software.overlap",
    "software.stacks.name", "software.stacks.slowdown",
};
// clang-format on

double read_share(const Config& value) {
  return field_values::read_number(value, above_zero(1), Reading::whole);
}

double share_or(const Config& value, double usual) { return value ? read_share(value) : usual; }

double read_microseconds(const Config& value) { return value ? value.number(0, 1e9) / 1e6 : 0; }

Link read_link(const Config& table, double share) {
  return {table["gb_per_s"].number(1e-6, 1e9) * 1e9 * share,
          read_microseconds(table["microseconds"])};
}

void read_devices(const Config& table, Cluster& cluster) {
  if (const Config kind = table["kind"]) cluster.has_gpus = kind.choice({"cpu", "cuda"}) == 1;
  cluster.per_node = static_cast<int>(table["per_node"].integer(1, 1 << 20));
  cluster.memory = table["memory"].bytes();
  for (const DType dtype : {DType::fp32, DType::bf16}) {
    if (const Config peak = table[std::string(name_of(dtype)) + "_tflops"]) {
      cluster.peak_flops[dtype] = peak.number(1e-9, 1e9) * 1e12;
    }
  }
  if (cluster.peak_flops.empty()) {
    table.refuse("one of devices.bf16_tflops and devices.fp32_tflops is required");
  }
}

std::vector<Cluster::Efficiency> read_products(const Config& list) {
  std::vector<Cluster::Efficiency> points;
  for (const Config& entry : list.list()) {
    const double size = entry["size"].number(1);
    if (!points.empty() && size <= points.back().size) {
      entry["size"].refuse_value("must be above the size before it");
    }
    points.push_back({size, read_share(entry["share"])});
  }
  if (points.empty()) list.refuse_value("needs at least one entry");
  return points;
}

void read_software(const Config& table, Cluster& cluster) {
  if (const Config fused = table["fused_attention"]) cluster.fused_attention = fused.boolean();
  cluster.overlaps = table["overlap"] ? table["overlap"].boolean() : cluster.has_gpus;
  if (!table["stacks"]) return;
  for (const Config& stack : table["stacks"].list()) {
    cluster.stacks[stack["name"].text()] = stack["slowdown"].number(0.01, 100);
  }
}

}  // namespace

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
  file.allow_only(cluster_keys);
  Cluster cluster{.name = file["name"] ? file["name"].text() : file.file().stem().string()};
  read_devices(file["devices"], cluster);

  const Config efficiency = file["efficiency"];
  cluster.products = read_products(efficiency["products"]);
  cluster.attention_share = share_or(efficiency["attention"], 0.4);
  cluster.memory_bytes_per_second = file["devices"]["memory_gb_per_s"].number(1e-6, 1e9) * 1e9 *
                                    share_or(efficiency["memory"], 0.8);
  cluster.launch_seconds = read_microseconds(efficiency["launch_microseconds"]);

  const Config links = file["links"];
  const double share = share_or(efficiency["links"], 0.8);
  cluster.inside_node = read_link(links["inside_node"], share);
  cluster.between_nodes = read_link(links["between_nodes"], share);
  read_software(file["software"], cluster);
  return cluster;
}

}  // namespace triax::train
