#include "model/gguf/gguf.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>

#include "base/progress.h"
#include "model/gguf/metadata.h"

namespace triax::model {
namespace {

constexpr int64_t gguf_alignment = 32;
constexpr int64_t q8_block = 32;  // values that share a scale
constexpr int64_t gguf_band_values = 4 << 20;

// Rounds to nearest even.
uint16_t to_half(float value) {
  const float size = std::abs(value);
  if (!(size < 65520))
    throw InputError("has the value {}, which f16 cannot hold; use --dtype bf16", value);
  const uint32_t bits = std::bit_cast<uint32_t>(size);
  // A sum with 0.5 has the spacing of f16's subnormal numbers.
  const uint32_t rounded =
      size < 0x1p-14F ? std::bit_cast<uint32_t>(size + 0.5F) - std::bit_cast<uint32_t>(0.5F)
                      : (bits - (112U << 23) + 0xfff + ((bits >> 13) & 1)) >> 13;
  return static_cast<uint16_t>(rounded | (std::signbit(value) ? 0x8000 : 0));
}

int64_t encoded_bytes(GgufType type, int64_t values) {
  if (type == GgufType::q8_0) return values / q8_block * (q8_block + 2);
  return values * (type == GgufType::f32 ? 4 : 2);
}

std::string encode_values(GgufType type, std::span<const float> values) {
  std::string bytes(encoded_bytes(type, std::ssize(values)), '\0');
  char* next = bytes.data();
  const auto put = [&](auto value) {
    next = static_cast<char*>(std::memcpy(next, &value, sizeof value)) + sizeof value;
  };
  if (type != GgufType::q8_0) {
    for (const float value : values) {
      type == GgufType::f32 ? put(value)
                            : put(type == GgufType::f16 ? to_half(value) : to_bf16(value).bits);
    }
    return bytes;
  }
  for (; !values.empty(); values = values.subspan(q8_block)) {
    float scale = 0;
    for (const float value : values.first(q8_block))
      scale = std::max(scale, std::abs(value) / 127) + 0 * value;  // keeps NaN
    put(to_half(scale));
    const float inverse = scale > 0x1p-100F ? 1 / scale : 0;
    for (const float value : values.first(q8_block))
      put(static_cast<int8_t>(std::round(value * inverse)));
  }
  return bytes;
}

// Row 2i + j of each head becomes its row i + j × head_size / 2.
std::vector<float> with_pairs_interleaved(const std::vector<float>& values, int64_t head_size,
                                          int64_t cols) {
  std::vector<float> result(values.size());
  for (int64_t row = 0; row < std::ssize(values) / cols; ++row) {
    const int64_t within = row % head_size;
    const int64_t source = row - within + within / 2 + within % 2 * (head_size / 2);
    std::copy_n(&values[source * cols], cols, &result[row * cols]);
  }
  return result;
}

class GgufWriter {
 public:
  GgufWriter(const StoredModel& model, GgufType type, AtomicFile& file)
      : model_(model),
        type_(type),
        file_(file),
        layout_(describe_for_gguf(model.config, metadata_)) {
    describe_tokenizer(model, metadata_);
    metadata_.size("general.file_type", type == GgufType::q8_0   ? 7
                                        : type == GgufType::bf16 ? 32
                                                                 : static_cast<int>(type));
    if (type == GgufType::q8_0) metadata_.size("general.quantization_version", 2);
  }

  void write(const Heartbeat& heartbeat) {
    const int64_t bytes = write_header();
    ProgressBar bar("exporting", file_.size() + bytes);
    for (const auto& [name, values] : layout_.tables)
      write_aligned(encode_values(GgufType::f32, values));
    for (const HfTensor& tensor : layout_.tensors) {
      write_tensor(tensor, heartbeat);
      bar.update(file_.size());
    }
  }

 private:
  // llama.cpp has positions and routers in f32, and its blocks do not span rows.
  GgufType type_of(const HfTensor& tensor) const {
    if (tensor.form == HfTensor::Form::vector || tensor.parameter == "embedding.positions" ||
        tensor.parameter.ends_with("router.weight")) {
      return GgufType::f32;
    }
    return type_ == GgufType::q8_0 && tensor.whole.cols % q8_block != 0 ? GgufType::f16 : type_;
  }

  static std::vector<int64_t> shape_of(const HfTensor& tensor) {
    if (!tensor.name.ends_with("_exps.weight")) return tensor.shape();
    return {std::ssize(tensor.runs), tensor.runs[0].size(), tensor.whole.cols};
  }

  void write_aligned(std::string bytes) {
    bytes.resize(round_up(file_.size() + std::ssize(bytes), gguf_alignment) - file_.size());
    file_.write(bytes);
  }

  // Gives the bytes that follow it.
  int64_t write_header() {
    constexpr uint32_t version = 3;
    std::string header = "GGUF";
    append_gguf(version, header);
    append_gguf<uint64_t>(layout_.tables.size() + layout_.tensors.size(), header);
    append_gguf(metadata_.count, header);
    header += metadata_.bytes;
    int64_t offset = 0;
    const auto list = [&](const std::string& name, const std::vector<int64_t>& shape,
                          GgufType type) {
      append_gguf(name, header);
      append_gguf(static_cast<uint32_t>(shape.size()), header);
      for (size_t side = shape.size(); side-- > 0;) append_gguf(shape[side], header);
      append_gguf(static_cast<uint32_t>(type), header);
      append_gguf(offset, header);
      offset += round_up(encoded_bytes(type, std::reduce(shape.begin(), shape.end(), int64_t{1},
                                                         std::multiplies())),
                         gguf_alignment);
    };
    for (const auto& [name, values] : layout_.tables)
      list(name, {std::ssize(values)}, GgufType::f32);
    for (const HfTensor& tensor : layout_.tensors)
      list(tensor.name, shape_of(tensor), type_of(tensor));
    write_aligned(std::move(header));
    return offset;
  }

  void write_tensor(const HfTensor& tensor, const Heartbeat& heartbeat) {
    const int64_t cols = tensor.whole.cols;
    const int64_t head_size = model_.config.head_size();
    const int64_t band = round_up(ceil_div(gguf_band_values, cols), head_size);
    const bool turns = tensor.name.find(".attn_q.") < tensor.name.size() ||
                       tensor.name.find(".attn_k.") < tensor.name.size();
    for (const Range run : tensor.runs) {
      for (int64_t row = run.begin; row < run.end; row += band) {
        std::vector<float> values =
            read_region(model_.load_alone, tensor.parameter, tensor.whole,
                        {intersect(run, {row, row + band}), {0, cols}}, heartbeat);
        if (turns && layout_.interleaves_pairs)
          values = with_pairs_interleaved(values, head_size, cols);
        try {
          file_.write(encode_values(type_of(tensor), values));
        } catch (const InputError& error) {
          throw InputError("{}: {} {}", model_.folder.string(), tensor.parameter, error.what());
        }
      }
    }
    write_aligned({});
  }

  const StoredModel& model_;
  GgufType type_;
  AtomicFile& file_;
  GgufMetadata metadata_;
  GgufModel layout_;
};

}  // namespace

void write_gguf(const StoredModel& model, GgufType type, AtomicFile& file,
                const Heartbeat& heartbeat) {
  GgufWriter(model, type, file).write(heartbeat);
}

}  // namespace triax::model
