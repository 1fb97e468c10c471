#include "runtime/backends/cuda/stream.h"

#include <algorithm>
#include <iterator>
#include <optional>

#include "runtime/backends/cuda/attention_choice.h"
#include "runtime/backends/cuda/products.h"
#include "runtime/backends/cuda/staging.h"
#include "runtime/backends/validate/validate.h"

namespace triax::runtime::cuda {
namespace {

class GpuStream final : public Stream {
 public:
  explicit GpuStream(const Gpu& gpu)
      : gpu_(gpu.index),
        processors_(gpu.processors),
        attention_(gpu.cudnn, gpu.index, gpu.tuning) {}

  ~GpuStream() override {
    cudaSetDevice(gpu_);
    cudaStreamSynchronize(stream_.get());  // copies may still be using the pinned memory
  }

  void run(const Operation& operation) override {
    select_gpu(gpu_);
    validate(operation);
    std::visit([&](const auto& op) { dispatch(op); }, operation);
  }

  void upload(const void* host, const Tensor& out) override {
    select_gpu(gpu_);
    staging_.upload(static_cast<const std::byte*>(host), out);
  }

  void download(const Tensor& in, void* host) override {
    download_later(in, {host, [](void*) {}});
    synchronize();
  }

  void download_later(const Tensor& in, const std::shared_ptr<void>& host) override {
    select_gpu(gpu_);
    staging_.download(in, host);
  }

  void synchronize() override {
    select_gpu(gpu_);
    check(cudaStreamSynchronize(stream_.get()), "computing");
    staging_.deliver();
  }

  void* native_handle() override { return stream_.get(); }

  void expect_transfers() override {
    if (processors_ >= 2 * transfer_processors) for_products_ = processors_ - transfer_processors;
  }

  std::vector<std::string> take_notes() override {
    std::vector<std::string> fresh;
    std::ranges::set_difference(notes_, told_, std::back_inserter(fresh));
    told_ = notes_;
    return fresh;
  }

 private:
  Queue queue() { return {stream_.get(), scratch_, notes_}; }

  template <typename Op>
  void dispatch(const Op& op) {
    enqueue(op, queue());
  }
  void dispatch(const Attention& op) { attention_.enqueue(op, queue()); }
  void dispatch(const AttentionBackward& op) { attention_.enqueue(op, queue()); }
  void dispatch(const Matmul& op) {
    if (!products_) products_.emplace(for_products_);
    products_->enqueue(op, queue());
  }
  // cuBLASLt has no grouped call, so each group that has rows gets one of its own.
  void dispatch(const GroupedMatmul& op) {
    for (int64_t index = 0; index < op.groups(); ++index) {
      const Matmul product = op.group(index);
      if (!product.accumulate || product.depth() > 0) dispatch(product);
    }
  }

  int gpu_;
  int processors_;
  int for_products_ = 0;  // 0 for all
  std::set<std::string> notes_;
  std::set<std::string> told_;
  OwnedStream stream_ = make_stream();
  Scratch scratch_{stream_.get()};
  Staging staging_{stream_.get()};
  std::optional<Products> products_;
  AttentionChoice attention_;
};

}  // namespace

std::unique_ptr<Stream> open_gpu_stream(const Gpu& gpu) {
  select_gpu(gpu.index);
  return std::make_unique<GpuStream>(gpu);
}

}  // namespace triax::runtime::cuda
