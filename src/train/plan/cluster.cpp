#include "train/plan/cluster.h"

#include "base/embedded.h"
#include "base/error.h"
#include "base/fields.h"
#include "base/format.h"

namespace triax::train {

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
}

void fields(FieldVisitor& visit, Cluster& c) {
  visit("name", c.name);
  visit("devices", [&](FieldVisitor& devices) {
    devices("kind", c.has_gpus, one_of({"cpu", "cuda"}));
    devices("per_node", c.per_node, between(1, 1 << 20).required());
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
    efficiency("memory", c.memory_share, above_zero(1));
    efficiency("links", c.link_share, above_zero(1));
    efficiency("launch_microseconds", c.launch_microseconds, between(0, 1e9));
  });
  visit("software", [&](FieldVisitor& software) {
    software("fused_attention", c.fused_attention);
    software("overlap", c.overlaps, Rule().by_default(c.has_gpus ? 1 : 0));
    software("stacks", c.stacks);
  });
}

void validate(const Config& file, const Cluster& c) {
  if (!c.bf16_tflops && !c.fp32_tflops) {
    file["devices"].refuse("one of devices.bf16_tflops and devices.fp32_tflops is required");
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
  return c;
}

}  // namespace triax::train
