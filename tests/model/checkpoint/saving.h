// Made-up matrices whose every value can be recomputed, and ranks that save and load them.
#pragma once

#include <cstring>
#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "base/random.h"
#include "model/checkpoint/checkpoint.h"
#include "model/checkpoint/writer.h"
#include "runtime/backends/reference/reference.h"
#include "runtime/transports/threads/threads.h"
#include "support/support.h"

namespace triax::testing {

// Slices without values, by rank.
using Tiling = std::vector<std::vector<TensorSlice>>;

// Exact in fp32, and the same on every processor.
inline float made_up_value(const TensorSlice& slice, int64_t step, int64_t row, int64_t col) {
  const uint64_t bits = random_bits(derive_key(step, slice.name), row * slice.cols + col);
  return static_cast<float>(bits >> 40) * 0x1p-23F - 1;
}

inline std::string made_up_bytes(const TensorSlice& slice, int64_t step, DType dtype) {
  std::string bytes;
  for (int64_t row = slice.region.rows.begin; row < slice.region.rows.end; ++row) {
    for (int64_t col = slice.region.cols.begin; col < slice.region.cols.end; ++col) {
      const float value = made_up_value(slice, step, row, col);
      const Bf16 rounded = to_bf16(value);
      const void* source = dtype == DType::fp32 ? static_cast<const void*>(&value) : &rounded;
      bytes.append(static_cast<const char*>(source), size_of(dtype));
    }
  }
  return bytes;
}

// Slices with the values of `step`, in host memory, which is the reference device's.
struct HeldSlices {
  HeldSlices(std::vector<TensorSlice> places, int64_t step, DType dtype = DType::fp32)
      : slices(std::move(places)) {
    for (TensorSlice& slice : slices) {
      slice.values = Tensor::dense(memory.emplace_back(made_up_bytes(slice, step, dtype)).data(),
                                   dtype, slice.region.rows.size(), slice.region.cols.size());
    }
  }

  void spoil() {
    for (std::string& values : memory) std::memset(values.data(), 0x7f, values.size());
  }

  std::vector<TensorSlice> slices;
  std::deque<std::string> memory;
};

// Three ranks, of which the last holds nothing.
inline Tiling small_tiling() {
  return {{{"a.weight", 4, 6, {{0, 4}, {0, 2}}}, {"moment1/a.bias", 5, 1, {{0, 3}, {0, 1}}}},
          {{"a.weight", 4, 6, {{3, 4}, {2, 6}}},
           {"a.weight", 4, 6, {{0, 3}, {2, 6}}},
           {"moment1/a.bias", 5, 1, {{3, 5}, {0, 1}}}},
          {}};
}

inline std::vector<TensorSlice> small_matrices() {
  return {{"a.weight", 4, 6, {{0, 4}, {0, 6}}}, {"moment1/a.bias", 5, 1, {{0, 5}, {0, 1}}}};
}

inline model::Snapshot snapshot_of(const HeldSlices& held, int64_t step) {
  return {step, held.slices, R"({"samples":12})", {{"config.toml", "seed = 1\n"}}};
}

inline void on_ranks(int ranks, const std::function<void(runtime::Group&, runtime::Stream&)>& body,
                     double timeout_seconds = 120) {
  const auto device = runtime::make_reference_device();
  runtime::run_thread_ranks(ranks, *device, timeout_seconds,
                            [&](runtime::Group& world) { body(world, *device->open_stream(1)); });
}

inline void save_as_rank(runtime::Group& world, runtime::Stream& stream,
                         const model::WriterSettings& settings, int64_t step, const Tiling& tiling,
                         bool background) {
  HeldSlices held(tiling[world.rank()], step);
  model::CheckpointWriter writer(world, settings);
  writer.save(snapshot_of(held, step), stream, background);
  held.spoil();
  EXPECT_EQ(writer.finish(), step);
}

inline Path save_step(const model::WriterSettings& settings, int64_t step,
                      const Tiling& tiling = small_tiling(), bool background = false) {
  on_ranks(std::ssize(tiling), [&](runtime::Group& world, runtime::Stream& stream) {
    save_as_rank(world, stream, settings, step, tiling, background);
  });
  return model::step_folder(settings.folder, step);
}

// Whether loading gives, bit for bit, what was saved at the checkpoint's step.
inline bool loads_exactly(const model::Checkpoint& checkpoint,
                          const std::vector<TensorSlice>& places = small_matrices(),
                          DType dtype = DType::fp32) {
  HeldSlices held(places, checkpoint.step(), dtype);
  const auto expected = held.memory;
  held.spoil();
  const auto device = runtime::make_reference_device();
  checkpoint.load(held.slices, *device->open_stream(1));
  return held.memory == expected;
}

inline model::Resumption resume(const Path& folder, int ranks = 2) {
  std::vector<model::Resumption> found(ranks);
  on_ranks(ranks, [&](runtime::Group& world, runtime::Stream&) {
    found[world.rank()] = model::newest_intact(world, folder);
  });
  return found.back();
}

inline std::vector<std::string> names_in(const Path& folder) {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    names.push_back(entry.path().filename());
  }
  std::sort(names.begin(), names.end());
  return names;
}

// The message of the error, of exactly this type, that `action` throws.
template <typename Kind>
std::string message_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    EXPECT_TRUE(typeid(error) == typeid(Kind)) << error.what();
    return error.what();
  }
  ADD_FAILURE() << "nothing was thrown";
  return {};
}

}  // namespace triax::testing
