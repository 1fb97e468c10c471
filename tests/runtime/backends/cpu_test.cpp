// What the CPU back end promises beyond closeness to the reference.
#include "runtime/backends/cpu/cpu.h"

#include <sys/mman.h>

#include <bit>
#include <thread>

#include "base/error.h"
#include "conformance.h"
#include "cpu_paths.h"
#include "runtime/backends/reference/reference.h"

namespace triax::testing {

using namespace runtime;

std::vector<Target> all_targets() {
  std::vector<Target> targets;
  for (const std::string& path : cpu_instruction_sets()) {
    targets.push_back({path, make_cpu_device(path), BitsDependOn::shapes, uses_int16(path)});
  }
  return targets;
}

namespace {

void run_on(const std::string& path, const Operation& operation) {
  make_cpu_device(path)->open_stream(2)->run(operation);
}

TEST(CpuDevice, GivesZeroedAlignedMemoryOfAnySize) {
  for (const int64_t bytes : {0, 1, 5000, (3 << 20) + 1}) {
    const Memory memory = make_cpu_device()->allocate(bytes);
    ASSERT_NE(memory, nullptr);
    EXPECT_EQ(std::bit_cast<uintptr_t>(memory.get()) % 256, 0);
    EXPECT_EQ(std::count(memory.get(), memory.get() + bytes, std::byte{0}), bytes);
  }
}

TEST(CpuDevice, PrefersBf16OnlyWithItsInstructionsOrInt16) {
  const std::string& best = cpu_instruction_sets().front();
  EXPECT_EQ(make_cpu_device()->prefers_bf16(),
            best == "amx" || best == "avx512_bf16" || uses_int16(best));
  EXPECT_FALSE(make_cpu_device("portable")->prefers_bf16());
}

// The variable is read once, so each value needs a new process.
TEST(CpuDevice, ObeysTheLimitInTheEnvironment) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto print_sets = [](const char* limit) {
    setenv("TRIAX_MAX_ISA", limit, 1);
    try {
      for (const std::string& name : cpu_instruction_sets()) fmt::print(stderr, "[{}]", name);
    } catch (const InputError& error) {
      fmt::print(stderr, "{}", error.what());
    }
    std::_Exit(0);
  };
  const auto exits = ::testing::ExitedWithCode(0);
  EXPECT_EXIT(print_sets("portable"), exits, "^\\[portable\\]$");
  EXPECT_EXIT(print_sets("avx2"), exits, "^\\[(avx2|sse4|neon|portable)\\]");
  EXPECT_EXIT(print_sets("avx3"), exits, "TRIAX_MAX_ISA=avx3 names no instruction set; use amx, ");
}

TEST(CpuKernels, DropoutKeepsExactlyWhatTheMaskSays) {
  const Dropout dropout{0.1F, 0xfeedfacecafebeefULL, 339'000'000'000};
  for (const std::string& path : cpu_instruction_sets()) {
    Operands make;
    const AddBranch op{
        .branch = make.random(2, 20011), .out = make.blank(2, 20011), .dropout = dropout};
    run_on(path, op);
    for (int64_t row = 0; row < op.out.rows; ++row) {
      for (int64_t col = 0; col < op.out.cols; ++col) {
        ASSERT_EQ(value_at(op.out, row, col) != 0, dropout.keeps(row, col)) << path;
      }
    }
  }
}

// Every upper half, NaN and denormals included, with lower halves around the tie.
TEST(CpuKernels, RoundToTheNearestEvenBf16) {
  std::vector<float> in;
  for (uint32_t upper = 0; upper <= 0xffff; ++upper) {
    for (const uint32_t lower : {0U, 1U, 0x7fffU, 0x8000U, 0x8001U, 0xffffU}) {
      in.push_back(std::bit_cast<float>(upper << 16 | lower));
    }
  }
  const auto count = static_cast<int64_t>(in.size());
  for (const std::string& path : cpu_instruction_sets()) {
    std::vector<Bf16> out(count);
    run_on(path, Copy{Tensor::dense(in.data(), DType::fp32, 1, count),
                      Tensor::dense(out.data(), DType::bf16, 1, count)});
    for (int64_t i = 0; i < count; ++i) {
      ASSERT_EQ(out[i].bits, to_bf16(in[i]).bits) << path << " at " << i;
    }
  }
}

TEST(CpuKernels, LeaveTheCallersDenormalsAlone) {
  Operands make;
  run_on(cpu_instruction_sets().front(), Zero{make.blank(1, 1)});
  const volatile float smallest_normal = std::numeric_limits<float>::min();
  EXPECT_NE(std::bit_cast<uint32_t>(smallest_normal / 2), 0);
}

TEST(CpuKernels, RefuseKeysOutsideTheSequence) {
  Operands make;
  Attention op = make_attention(make, {8, 64, 64, 2, 2, 8});
  op.last_key = make.integers(op.q.rows, [](int64_t) { return 64; });
  EXPECT_THROW(run_on(cpu_instruction_sets().back(), op), Error);
}

TEST(CpuKernels, ServeManyThreadsAtOnce) {
  const std::unique_ptr<Device> device = make_cpu_device(cpu_instruction_sets().front());
  std::vector<Operands> ranks(4);
  const auto work = [&](Operands& make) {
    const std::unique_ptr<Stream> stream = device->open_stream(1);
    const Attention attention = make_attention(make, {1, 96, 96, 2, 2, 32});
    const Matmul product{attention.out, make.random(64, 64), make.blank(96, 64)};
    for (int repeat = 0; repeat < 20; ++repeat) {
      stream->run(attention);
      stream->run(product);
    }
  };
  work(ranks[0]);
  {
    std::vector<std::jthread> threads;
    for (size_t i = 1; i < ranks.size(); ++i) threads.emplace_back(work, std::ref(ranks[i]));
  }
  for (const Operands& rank : ranks) {
    EXPECT_TRUE(has_equal_bits(rank.entries().back().view, ranks[0].entries().back().view));
  }
}

// Moves tensors to rows so far apart that their offsets pass 2^32 elements. Only the pages that
// hold values are ever touched.
class FarApart {
 public:
  static constexpr int64_t rows = 20;

  FarApart() = default;
  FarApart(const FarApart&) = delete;
  FarApart& operator=(const FarApart&) = delete;
  ~FarApart() { munmap(mapping_, length); }

  Tensor operator()(const Tensor& in) {
    const Tensor out{static_cast<std::byte*>(mapping_) + used_, in.dtype, in.rows, in.cols, stride};
    for (int64_t row = 0; row < in.rows; ++row) {
      ensure(mprotect(out.slice_rows(row, 1).data, slot, PROT_READ | PROT_WRITE) == 0,
             "the rows can be mapped");
    }
    used_ += slot;
    run_on_reference(Copy{in, out});
    return out;
  }

 private:
  static constexpr int64_t stride = int64_t{1} << 28;
  static constexpr int64_t length = rows * stride * sizeof(float);
  static constexpr int64_t slot = 1 << 16;  // a whole number of pages

  void* mapping_ = mmap(nullptr, length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  int64_t used_ = 0;
};

TEST(CpuKernels, IndexWith64Bits) {
  constexpr int64_t rows = FarApart::rows;
  const auto compute = [](Stream& stream, const std::function<Tensor(const Tensor&)>& relocate) {
    Operands make;
    const Tensor x = relocate(make.random(rows, rows));
    const auto blank = [&] { return relocate(make.blank(rows, rows)); };
    const Tensor ids = make.integers(rows, [](int64_t i) { return rows - 1 - i; });
    const Tensor statistics = make.blank_fp32(rows, 3);
    const Tensor embedded = blank();
    const Tensor attended = blank();
    const Tensor logits = blank();
    const Tensor d_x = blank();
    stream.run(Embedding{ids, x, embedded});
    stream.run(Attention{.q = embedded,
                         .k = x,
                         .v = x,
                         .out = attended,
                         .log_sum = make.blank(1, rows),
                         .head_size = rows});
    stream.run(Matmul{.a = attended, .b = x, .out = logits, .transpose_b = true});
    stream.run(LossStatistics{logits, ids, statistics});
    stream.run(Loss{logits, ids, statistics, make.blank(1, rows), logits});
    stream.run(Matmul{.a = logits, .b = attended, .out = d_x, .transpose_a = true});
    stream.run(EmbeddingBackward{ids, embedded, d_x});
    std::vector<float> result(rows * rows);
    stream.run(Copy{d_x, Tensor::dense(result.data(), DType::fp32, rows, rows)});
    return result;
  };
  const std::vector<float> wanted =
      compute(*make_reference_device()->open_stream(1), std::identity());
  for (const std::string& path : cpu_instruction_sets()) {
    FarApart far_apart;
    EXPECT_THAT(compute(*make_cpu_device(path)->open_stream(1), std::ref(far_apart)),
                ::testing::Pointwise(::testing::FloatNear(1e-5F), wanted));
  }
}

}  // namespace
}  // namespace triax::testing
