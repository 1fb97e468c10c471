#include "model/checkpoint/writer.h"

#include <algorithm>
#include <utility>

#include "base/file_system.h"
#include "base/format.h"
#include "base/machine.h"
#include "base/progress.h"
#include "model/checkpoint/block_file.h"
#include "model/checkpoint/manifest.h"
#include "model/checkpoint/safetensors.h"

namespace triax::model {
namespace {

// Appends the values of a rank's slices, one slice after another.
using ValueSource = std::function<void(const std::vector<TensorSlice>&, BlockWriter&)>;

// Stages the values in host memory, which is freed once they are written.
ValueSource stage(const std::vector<TensorSlice>& slices, runtime::Stream& stream,
                  std::shared_ptr<std::byte> staging, int64_t staging_bytes) {
  int64_t bytes = 0;
  for (const TensorSlice& slice : slices) bytes += slice.values.bytes();
  if (!staging || staging_bytes < bytes) staging = map_huge_pages(bytes);
  std::byte* next = staging.get();
  for (const TensorSlice& slice : slices) {
    stream.download(slice.values, next);
    next += slice.values.bytes();
  }
  return [staging, bytes](const std::vector<TensorSlice>&, BlockWriter& file) mutable {
    file.append({reinterpret_cast<const char*>(staging.get()), static_cast<size_t>(bytes)});
    staging.reset();
  };
}

// Downloads the values a block at a time. The rank must not use the stream meanwhile.
ValueSource stream_through_buffer(runtime::Stream& stream) {
  return [&stream](const std::vector<TensorSlice>& slices, BlockWriter& file) {
    constexpr int64_t block_values = checksum_block_bytes / sizeof(float);
    std::string buffer(checksum_block_bytes, '\0');
    for (const TensorSlice& slice : slices) {
      const Tensor values = slice.values.flat();
      for (int64_t first = 0; first < values.cols; first += block_values) {
        const Tensor part = values.slice_cols(first, std::min(block_values, values.cols - first));
        stream.download(part, buffer.data());
        file.append(std::string_view(buffer).substr(0, part.bytes()));
      }
    }
  };
}

ValueSource copy_from(const LoadAlone& load) {
  return [load](const std::vector<TensorSlice>& slices, BlockWriter& file) {
    for (const TensorSlice& slice : slices) {
      const auto [rows, cols] = slice.region;
      const int64_t band = ceil_div(4 * checksum_block_bytes, cols.size());
      for (int64_t row = rows.begin; row < rows.end; row += band) {
        const std::vector<float> values =
            read_region(load, slice.name, {slice.rows, slice.cols},
                        {intersect(rows, {row, row + band}), cols}, [] {});
        file.append({reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)});
      }
    }
  };
}

SavedFile write_slices(const Path& path, const std::vector<TensorSlice>& slices,
                       const ValueSource& append_values, const Heartbeat& heartbeat) {
  std::vector<SavedSlice> saved;
  std::vector<SafeTensor> tensors;
  for (const TensorSlice& slice : slices) {
    saved.push_back({slice.name, slice.region});
    tensors.push_back(
        {saved.back().tensor_name(), "F32", {slice.region.rows.size(), slice.region.cols.size()}});
  }
  BlockWriter writer(path, heartbeat);
  writer.append(format_safetensors_header(tensors));
  append_values(slices, writer);
  SavedFile file = writer.finish();
  file.slices = std::move(saved);
  return file;
}

SavedFile write_whole(const Path& path, std::string_view bytes, const Heartbeat& heartbeat) {
  BlockWriter writer(path, heartbeat);
  writer.append(bytes);
  return writer.finish();
}

void add_matrix(Manifest& manifest, const std::string& name, MatrixShape shape) {
  if (manifest.matrices.emplace(name, shape).first->second != shape) {
    throw Error("the pieces of \"{}\" disagree about its shape", name);
  }
}

// Writes a rank's files, and gives a manifest of them alone.
Manifest write_rank(const Path& folder, int rank, const Snapshot& snapshot,
                    const ValueSource& append_values, const Heartbeat& heartbeat) {
  if (rank == 0) vacate_step(folder, snapshot.step);
  const Path partial = partial_folder(folder, snapshot.step);
  make_folders(partial);

  Manifest manifest{snapshot.step};
  for (const TensorSlice& slice : snapshot.slices) {
    add_matrix(manifest, slice.name, {slice.rows, slice.cols});
  }
  manifest.files.push_back(write_slices(partial / fmt::format("rank-{:05}.safetensors", rank),
                                        snapshot.slices, append_values, heartbeat));
  if (rank == 0) {
    manifest.state = snapshot.state;
    for (const auto& [name, bytes] : snapshot.files) {
      if (!is_plain_file_name(name)) throw Error("\"{}\" cannot name a checkpoint's file", name);
      manifest.files.push_back(write_whole(partial / name, bytes, heartbeat));
    }
  }
  return manifest;
}

Manifest merge_manifests(const DiskJob::Results& ranks, const Heartbeat& heartbeat) {
  Manifest whole = parse_manifest(ranks[0], "rank 0");
  for (size_t rank = 1; rank < ranks.size(); ++rank) {
    Manifest part = parse_manifest(ranks[rank], fmt::format("rank {}", rank));
    ensure(part.step == whole.step, "all ranks save the same step");
    for (const auto& [name, shape] : part.matrices) add_matrix(whole, name, shape);
    for (SavedFile& file : part.files) whole.files.push_back(std::move(file));
    heartbeat();
  }
  if (const std::string flaw = find_flaw(whole); !flaw.empty()) throw Error(flaw);
  return whole;
}

void publish(const WriterSettings& settings, const Manifest& manifest, const Heartbeat& heartbeat) {
  const Path partial = partial_folder(settings.folder, manifest.step);
  for (const SavedFile& file : manifest.files) {
    try {
      check_presence(partial, file);
    } catch (const DamagedCheckpoint& damage) {
      throw Error("{}; all ranks must share one file system", damage.what());
    }
    heartbeat();
  }
  const std::string text = format_manifest(manifest);
  if (std::ssize(text) > manifest_byte_limit) {
    throw Error("its manifest would be larger than {}", format_bytes(manifest_byte_limit));
  }
  write_whole(partial / manifest_file_name, text, heartbeat);
  sync_folder(partial);
  sync_folder(settings.folder / "..");  // the first save made the folder of checkpoints
  heartbeat();
  rename_folder(partial, step_folder(settings.folder, manifest.step));

  try {
    delete_old_checkpoints(settings.folder, manifest.step, settings.retention, heartbeat);
  } catch (const std::exception& error) {
    note(fmt::format("step {} is saved, but an old checkpoint could not be deleted: {}",
                     manifest.step, error.what()));
  }
}

}  // namespace

CheckpointWriter::CheckpointWriter(runtime::Group& world, WriterSettings settings)
    : world_(world), settings_(std::move(settings)) {
  clean_folder();
}

void CheckpointWriter::prepare_staging(int64_t bytes) {
  // Only one staging copy is budgeted, and the last save may still hold its own.
  if (job_ || staging_.valid()) return;
  staging_bytes_ = bytes;
  staging_ = std::async(std::launch::async, [bytes] {
    std::shared_ptr<std::byte> memory = map_huge_pages(bytes);
    for (int64_t at = 0; at < bytes; at += 4096) memory.get()[at] = std::byte{0};
    return memory;
  });
}

void CheckpointWriter::save(Snapshot snapshot, runtime::Stream& stream, bool in_background) {
  advance(true);
  ensure(snapshot.step >= 0, "a checkpoint's step is not negative");
  std::erase_if(snapshot.slices, [](const TensorSlice& slice) {
    return slice.region.rows.empty() || slice.region.cols.empty();
  });
  for (const TensorSlice& slice : snapshot.slices) {
    ensure(slice.values.is_dense() && (slice.values.dtype == DType::fp32 || snapshot.load) &&
               slice.values.size() == slice.region.rows.size() * slice.region.cols.size(),
           "a saved slice's values are dense, fp32, and as many as its region's");
  }
  std::shared_ptr<std::byte> prepared = staging_.valid() ? staging_.get() : nullptr;
  ValueSource values = snapshot.load ? copy_from(snapshot.load)
                       : in_background
                           ? stage(snapshot.slices, stream, std::move(prepared), staging_bytes_)
                           : stream_through_buffer(stream);

  step_ = snapshot.step;
  phase_ = Phase::writing;
  job_.emplace(world_, settings_.stall_seconds,
               [folder = settings_.folder, rank = world_.rank(), snapshot = std::move(snapshot),
                values = std::move(values)](const Heartbeat& heartbeat) {
                 return format_manifest(write_rank(folder, rank, snapshot, values, heartbeat));
               });
  if (!in_background) advance(true);
}

std::optional<int64_t> CheckpointWriter::poll() {
  advance(false);
  return std::exchange(published_, std::nullopt);
}

std::optional<int64_t> CheckpointWriter::finish() {
  advance(true);
  return std::exchange(published_, std::nullopt);
}

void CheckpointWriter::advance(bool wait) {
  while (job_) {
    std::optional<DiskJob::Results> results = collect(wait);
    if (!results) return;
    job_.reset();
    if (phase_ == Phase::publishing) {
      published_ = step_;
      return;
    }
    phase_ = Phase::publishing;
    job_.emplace(world_, settings_.stall_seconds,
                 first_rank_only([settings = settings_,
                                  ranks = std::move(*results)](const Heartbeat& heartbeat) {
                   publish(settings, merge_manifests(ranks, heartbeat), heartbeat);
                 }));
  }
}

std::optional<DiskJob::Results> CheckpointWriter::collect(bool wait) {
  try {
    return wait ? job_->wait() : job_->poll();
  } catch (const Error& error) {
    // An unfinished job means a stalled disk or a lost rank, on which cleaning up would hang too.
    const bool ended = job_->ended();
    job_.reset();
    if (ended) clean_folder();
    throw Error("cannot save step {}: {}", step_, error.what());
  }
}

void CheckpointWriter::clean_folder() {
  const auto clean = [folder = settings_.folder](const Heartbeat& heartbeat) {
    remove_leftovers(folder, heartbeat);
  };
  DiskJob(world_, settings_.stall_seconds, first_rank_only(clean)).wait();
}

DiskJob::Work CheckpointWriter::first_rank_only(std::function<void(const Heartbeat&)> work) const {
  return [first = world_.rank() == 0, work = std::move(work)](const Heartbeat& heartbeat) {
    if (first) work(heartbeat);
    return std::string();
  };
}

}  // namespace triax::model
