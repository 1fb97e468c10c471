// Made-up matrices whose every value can be recomputed, and ranks that save and load them.
#pragma once

#include <cstring>
#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "backends/reference/reference.h"
#include "base/random.h"
#include "checkpoint/checkpoint.h"
#include "checkpoint/writer.h"
#include "support/support.h"
#include "transports/threads/threads.h"

namespace triax::testing {

// Pieces without values, by rank.
using Tiling = std::vector<std::vector<Piece>>;

// Exact in fp32, and the same on every processor.
inline float made_up_value(const Piece& piece, int64_t step, int64_t row, int64_t col) {
  const uint64_t bits = random_bits(derive_key(step, piece.name), row * piece.cols + col);
  return static_cast<float>(bits >> 40) * 0x1p-23F - 1;
}

inline std::string made_up_bytes(const Piece& piece, int64_t step, DType dtype) {
  std::string bytes;
  for (int64_t row = piece.region.rows.begin; row < piece.region.rows.end; ++row) {
    for (int64_t col = piece.region.cols.begin; col < piece.region.cols.end; ++col) {
      const float value = made_up_value(piece, step, row, col);
      const Bf16 rounded = to_bf16(value);
      const void* source = dtype == DType::fp32 ? static_cast<const void*>(&value) : &rounded;
      bytes.append(static_cast<const char*>(source), size_of(dtype));
    }
  }
  return bytes;
}

// Pieces with the values of `step`, in host memory, which is the reference device's.
struct HeldPieces {
  HeldPieces(std::vector<Piece> places, int64_t step, DType dtype = DType::fp32)
      : pieces(std::move(places)) {
    for (Piece& piece : pieces) {
      piece.values = Tensor::dense(memory.emplace_back(made_up_bytes(piece, step, dtype)).data(),
                                   dtype, piece.region.rows.size(), piece.region.cols.size());
    }
  }

  void spoil() {
    for (std::string& values : memory) std::memset(values.data(), 0x7f, values.size());
  }

  std::vector<Piece> pieces;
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

inline std::vector<Piece> small_matrices() {
  return {{"a.weight", 4, 6, {{0, 4}, {0, 6}}}, {"moment1/a.bias", 5, 1, {{0, 5}, {0, 1}}}};
}

inline Snapshot snapshot_of(const HeldPieces& held, int64_t step) {
  return {step, held.pieces, R"({"samples":12})", {{"config.toml", "seed = 1\n"}}};
}

inline void on_ranks(int ranks, const std::function<void(Group&, Stream&)>& body,
                     double timeout_seconds = 120) {
  const auto device = make_reference_device();
  run_thread_ranks(ranks, *device, timeout_seconds,
                   [&](Group& world) { body(world, *device->open_stream(1)); });
}

inline void save_as_rank(Group& world, Stream& stream, const WriterSettings& settings, int64_t step,
                         const Tiling& tiling, bool background) {
  HeldPieces held(tiling[world.rank()], step);
  CheckpointWriter writer(world, settings);
  writer.save(snapshot_of(held, step), stream, background);
  held.spoil();
  EXPECT_EQ(writer.finish(), step);
}

inline Path save_step(const WriterSettings& settings, int64_t step,
                      const Tiling& tiling = small_tiling(), bool background = false) {
  on_ranks(std::ssize(tiling), [&](Group& world, Stream& stream) {
    save_as_rank(world, stream, settings, step, tiling, background);
  });
  return step_folder(settings.folder, step);
}

// Whether loading gives, bit for bit, what was saved at the checkpoint's step.
inline bool loads_exactly(const Checkpoint& checkpoint,
                          const std::vector<Piece>& places = small_matrices(),
                          DType dtype = DType::fp32) {
  HeldPieces held(places, checkpoint.step(), dtype);
  const auto expected = held.memory;
  held.spoil();
  const auto device = make_reference_device();
  checkpoint.load(held.pieces, *device->open_stream(1));
  return held.memory == expected;
}

inline Resumption resume(const Path& folder, int ranks = 2) {
  std::vector<Resumption> found(ranks);
  on_ranks(ranks,
           [&](Group& world, Stream&) { found[world.rank()] = newest_intact(world, folder); });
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
