// The weights of a Hugging Face folder, read as arbitrary slices of triax's parameters.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/region.h"
#include "model/checkpoint/disk_job.h"
#include "model/checkpoint/safetensors.h"
#include "model/hf/family.h"
#include "runtime/device/device.h"

namespace triax::model {

// Those of a safetensors file. Throws InputError.
std::map<std::string, PlacedSafeTensor> tensors_in(const Path& path, std::string_view bytes);

// Safe to share among threads.
class HfWeights {
 public:
  // Throws InputError unless the files hold exactly the model's tensors. As transformers does, it
  // unties a model whose files have an output matrix that differs from the token table.
  HfWeights(Path folder, ModelConfig& model);
  // Of one file, which must hold exactly these tensors, as `settings_file` says.
  HfWeights(const Path& file, const std::vector<HfTensor>& tensors,
            const std::string& settings_file);

  // As Checkpoint::load.
  void load(std::span<const TensorSlice> slices, runtime::Stream& stream,
            const Heartbeat& heartbeat) const;

 private:
  struct Stored : PlacedSafeTensor {
    size_t file = 0;
  };
  // One of a tensor's runs.
  struct Part {
    HfTensor tensor;
    Stored stored;
    Range rows;            // of the parameter
    int64_t first_stored;  // the same first row, in the tensor
  };
  using StoredByName = std::map<std::string, Stored>;

  StoredByName open_files(const TensorNames& names);
  void match(const std::vector<HfTensor>& tensors, StoredByName found,
             const std::string& settings_file);
  std::string_view bytes_of(const Stored& stored) const;
  void resolve_tie(ModelConfig& model, StoredByName& found) const;
  void copy(const Part& part, const TensorSlice& slice, runtime::Stream& stream,
            const Heartbeat& heartbeat) const;

  Path folder_;
  std::vector<Path> paths_;
  std::vector<MappedFile> files_;
  std::map<std::string, std::vector<Part>> parts_;  // by parameter
};

}  // namespace triax::model
