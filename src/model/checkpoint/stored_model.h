// A model on disk, whether triax or Hugging Face's transformers wrote it.
#pragma once

#include <cstdint>
#include <cstring>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/files.h"
#include "base/region.h"
#include "model/checkpoint/disk_job.h"
#include "model/checkpoint/manifest.h"
#include "model/layers/model_config.h"
#include "model/tokenizer/tokenizer.h"
#include "runtime/comm/group.h"

namespace triax::model {

struct SpecialTokens {
  std::optional<int32_t> start;  // goes before every text
  std::optional<int32_t> end_of_document;
  std::vector<int32_t> stops;          // those that end a sample, end_of_document among them
  std::optional<int32_t> end_of_turn;  // if the model was trained on conversations; a stop too
};

// Small files of a Hugging Face folder, by name: its settings and its chat template.
using Companions = std::map<std::string, std::string>;

// Lets a model load into plain memory.
class PlainMemoryStream final : public runtime::Stream {
 public:
  void run(const runtime::Operation& /*operation*/) override {
    ensure(false, "loading computes nothing");
  }
  void upload(const void* host, const Tensor& out) override {
    std::memcpy(out.data, host, out.bytes());
  }
  void download(const Tensor& in, void* host) override { std::memcpy(host, in.data, in.bytes()); }
  void synchronize() override {}
};

// Fills slices of parameters, dense fp32 or bf16, using a few MiB of memory.
using LoadAlone = std::function<void(std::span<const TensorSlice> slices, runtime::Stream& stream,
                                     const Heartbeat& heartbeat)>;

std::vector<float> read_region(const LoadAlone& load, const std::string& name, MatrixShape whole,
                               const Region& region, const Heartbeat& heartbeat);

// Collective. It runs as a DiskJob, so a slow disk does not time out the transport.
void load_together(const LoadAlone& load, runtime::Group& world,
                   std::span<const TensorSlice> slices, runtime::Stream& stream,
                   double stall_seconds);

// The two parts of a model that was trained with LoRA.
struct StoredAdapter {
  LoraConfig config;
  std::string base_name;  // a Hub name or a Hugging Face folder with the same base; may be empty
  LoadAlone load_base;
  LoadAlone load;
};

struct StoredTokenizer {
  Tokenizer tokenizer;
  SpecialTokens special;
  Companions companions;
  Path folder;
};

// Cheap to copy and safe to share among threads.
struct StoredModel {
  // As LoadAlone, and collective.
  using Load = std::function<void(runtime::Group& world, std::span<const TensorSlice> slices,
                                  runtime::Stream& stream, double stall_seconds)>;

  Path folder;
  std::optional<int64_t> step;  // a checkpoint's
  ModelConfig config;
  Tokenizer tokenizer;
  SpecialTokens special;
  Load load;
  LoadAlone load_alone;
  // Given to `model_files`, they keep a Hugging Face model's special tokens and any chat template
  // through training, and go into an export.
  Companions companions;
  std::optional<StoredAdapter> adapter;  // which `load` and `load_alone` merge in

  StoredTokenizer stored_tokenizer() const { return {tokenizer, special, companions, folder}; }
};

}  // namespace triax::model
