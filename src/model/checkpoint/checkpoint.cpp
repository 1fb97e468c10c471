#include "model/checkpoint/checkpoint.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <map>
#include <utility>
#include <vector>

#include "model/checkpoint/block_file.h"
#include "model/checkpoint/safetensors.h"

namespace triax::model {
namespace {

constexpr int64_t saved_value_bytes = sizeof(float);

// Where each of the file's slices starts, by its safetensors header.
std::vector<int64_t> locate_slices(BlockReader& reader, const SavedFile& file) {
  const auto as_damage = [&](const auto& parse, const std::string& start) {
    try {
      return parse(start, file.bytes);
    } catch (const InputError& error) {
      throw DamagedCheckpoint(reader.path(), error.what());
    }
  };
  const int64_t header_bytes = as_damage(
      safetensors_header_bytes, reader.read({0, std::min(file.bytes, safetensors_length_bytes)}));
  const auto tensors = as_damage(parse_safetensors_header, reader.read({0, header_bytes}));

  std::vector<int64_t> offsets;
  offsets.reserve(file.slices.size());
  for (const SavedSlice& slice : file.slices) {
    const auto found = tensors.find(slice.tensor_name());
    const std::vector<int64_t> shape = {slice.region.rows.size(), slice.region.cols.size()};
    if (found == tensors.end() || found->second.dtype != "F32" || found->second.shape != shape ||
        found->second.bytes.begin % saved_value_bytes != 0) {
      throw DamagedCheckpoint(reader.path(), "it lacks the fp32 tensor " + slice.tensor_name());
    }
    offsets.push_back(found->second.bytes.begin);
  }
  return offsets;
}

// Copies from the slices of one file to the slices that are wanted.
class SliceReader {
 public:
  SliceReader(const Path& folder, const SavedFile& file, const Heartbeat& heartbeat,
              runtime::Stream& stream)
      : file_(file),
        stream_(stream),
        reader_(folder, file, heartbeat),
        offsets_(locate_slices(reader_, file)) {}

  // `shared` lies within both the file's slice `index` and `wanted`.
  void copy(size_t index, const Region& shared, const TensorSlice& wanted) {
    const Region& saved = file_.slices[index].region;
    const bool whole_rows = saved.cols == wanted.region.cols;
    const int64_t rows_per_run = whole_rows ? shared.rows.size() : 1;
    for (int64_t row = shared.rows.begin; row < shared.rows.end; row += rows_per_run) {
      const auto place_in = [&](const Region& region) {
        return (row - region.rows.begin) * region.cols.size() + shared.cols.begin -
               region.cols.begin;
      };
      copy_run(offsets_[index] + place_in(saved) * saved_value_bytes,
               wanted.values.flat().slice_cols(place_in(wanted.region),
                                               rows_per_run * shared.cols.size()));
    }
  }

 private:
  // Fills the vector `out` from the file's bytes at `offset`.
  void copy_run(int64_t offset, const Tensor& out) {
    const int64_t end = offset + out.cols * saved_value_bytes;
    for (int64_t done = 0; done < out.cols;) {
      const std::string_view bytes = reader_.read_some({offset + done * saved_value_bytes, end});
      const int64_t count = std::ssize(bytes) / saved_value_bytes;
      stream_.upload(in_type(out.dtype, bytes), out.slice_cols(done, count));
      done += count;
    }
  }

  const void* in_type(DType dtype, std::string_view bytes) {
    if (dtype == DType::fp32) return bytes.data();
    rounded_.resize(bytes.size() / saved_value_bytes);
    for (size_t i = 0; i < rounded_.size(); ++i) {
      float value = 0;
      std::memcpy(&value, &bytes[i * saved_value_bytes], sizeof value);
      rounded_[i] = to_bf16(value);
    }
    return rounded_.data();
  }

  const SavedFile& file_;
  runtime::Stream& stream_;
  BlockReader reader_;
  std::vector<int64_t> offsets_;
  std::vector<Bf16> rounded_;
};

}  // namespace

Checkpoint::Checkpoint(Path folder, Manifest manifest)
    : folder_(std::move(folder)), manifest_(std::make_shared<Manifest>(std::move(manifest))) {}

Checkpoint Checkpoint::open(const Path& folder) {
  if (std::error_code error; !is_directory(folder, error)) {
    throw InputError("{}: is not a checkpoint: {}", folder.string(),
                     error ? error.message() : "it is not a folder");
  }
  const Path path = folder / manifest_file_name;
  if (size_of_saved_file(path) > manifest_byte_limit) {
    throw DamagedCheckpoint(path, "it is larger than any manifest");
  }
  Manifest manifest = parse_manifest(read_file(path, manifest_byte_limit), path);
  if (const std::string flaw = find_flaw(manifest); !flaw.empty()) {
    throw DamagedCheckpoint(path, flaw);
  }
  return {folder, std::move(manifest)};
}

std::string Checkpoint::file(const std::string& name) const {
  for (const SavedFile& saved : manifest_->files) {
    if (saved.name == name) return BlockReader(folder_, saved, [] {}).read({0, saved.bytes});
  }
  throw InputError("{}: was saved without {}", folder_.string(), name);
}

MatrixShape Checkpoint::shape(const std::string& name) const {
  const auto found = manifest_->matrices.find(name);
  if (found == manifest_->matrices.end()) {
    throw InputError("{}: has no \"{}\"; it was saved from another model", folder_.string(), name);
  }
  return found->second;
}

bool check_slice(const TensorSlice& slice, MatrixShape stored, const Path& folder) {
  if (stored != MatrixShape{slice.rows, slice.cols}) {
    throw InputError("{}: \"{}\" is {}×{}, where this model has {}×{}", folder.string(), slice.name,
                     stored.rows, stored.cols, slice.rows, slice.cols);
  }
  if (slice.region.rows.empty() || slice.region.cols.empty()) return false;
  ensure(stored.holds(slice.region), "a slice lies within its matrix");
  ensure(slice.values.is_dense() && slice.values.dtype != DType::int32 &&
             slice.values.size() == slice.region.rows.size() * slice.region.cols.size(),
         "a slice's values are dense, fp32 or bf16, and as many as its region's");
  return true;
}

void Checkpoint::load(std::span<const TensorSlice> slices, runtime::Stream& stream,
                      const Heartbeat& heartbeat) const {
  std::map<std::string_view, std::vector<const TensorSlice*>> wanted;
  for (const TensorSlice& slice : slices) {
    if (check_slice(slice, shape(slice.name), folder_)) wanted[slice.name].push_back(&slice);
  }

  // In the order of the files, so that one is open at a time and is read forwards.
  for (const SavedFile& saved_file : manifest_->files) {
    std::optional<SliceReader> reader;
    for (size_t index = 0; index < saved_file.slices.size(); ++index) {
      const SavedSlice& saved = saved_file.slices[index];
      for (const TensorSlice* slice : wanted[saved.matrix]) {
        const Region shared{intersect(saved.region.rows, slice->region.rows),
                            intersect(saved.region.cols, slice->region.cols)};
        if (shared.rows.empty() || shared.cols.empty()) continue;
        if (!reader) reader.emplace(folder_, saved_file, heartbeat, stream);
        reader->copy(index, shared, *slice);
      }
    }
  }
}

LoadAlone Checkpoint::loader() const { return std::bind_front(&Checkpoint::load, *this); }

void Checkpoint::verify(int part, int parts, const Heartbeat& heartbeat) const {
  // Each file is one item for its presence and its header, then one for each block.
  int64_t items = 0;
  for (const SavedFile& saved : manifest_->files) items += 1 + std::ssize(saved.checksums);
  const Range own = even_part(items, parts, part);

  int64_t next = 0;
  for (const SavedFile& saved : manifest_->files) {
    const int64_t first = std::exchange(next, next + 1 + std::ssize(saved.checksums));
    if (intersect(own, {first, next}).empty()) continue;
    BlockReader reader(folder_, saved, heartbeat);
    if (own.contains(first) && !saved.slices.empty()) locate_slices(reader, saved);
    const Range blocks = intersect(own, {first + 1, next});
    for (int64_t item = blocks.begin; item < blocks.end; ++item) {
      reader.read_some({(item - first - 1) * checksum_block_bytes, saved.bytes});
    }
  }
}

}  // namespace triax::model
