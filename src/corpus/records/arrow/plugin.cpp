// The plug-in that reads Parquet and Arrow files, a few rows at a time.
#include <arrow/array.h>
#include <arrow/config.h>
#include <arrow/extension_type.h>
#include <arrow/io/file.h>
#include <arrow/ipc/reader.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <arrow/type_fwd.h>
#include <arrow/util/base64.h>
#include <arrow/util/float16.h>
#include <arrow/visit_array_inline.h>
#include <fmt/format.h>
#include <parquet/arrow/reader.h>
#include <unicode/ustring.h>

#include <algorithm>
#include <cmath>
#include <list>
#include <mutex>

#include "base/format.h"
#include "base/json_string.h"
#include "base/text_tools.h"
#include "corpus/records/formats.h"
#include "corpus/records/value.h"

namespace triax::corpus {
namespace {

bool is_utf8(std::string_view bytes) {
  UErrorCode status = U_ZERO_ERROR;
  u_strFromUTF8(nullptr, 0, nullptr, bytes.data(), static_cast<int32_t>(bytes.size()), &status);
  return status != U_INVALID_CHAR_FOUND;
}

// As Python writes it, so that 2.0 stays a floating-point number. NaN is pandas's missing value.
template <typename Real>
std::string real_json(Real number) {
  if (std::isnan(number)) return "null";
  if (std::isinf(number)) return number < 0 ? "-Infinity" : "Infinity";
  const std::string text = fmt::to_string(number);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

// In ISO 8601, such as PT1.5S.
std::string duration_text(int64_t ticks, arrow::TimeUnit::type unit) {
  const size_t decimals = 3 * static_cast<size_t>(unit);  // the units are s, ms, us and ns
  const auto magnitude = static_cast<uint64_t>(ticks);
  std::string seconds = fmt::format("{:0{}}", ticks < 0 ? -magnitude : magnitude, decimals + 1);
  seconds.insert(seconds.size() - decimals, ".");
  seconds.erase(seconds.find_last_not_of('0') + 1);
  if (seconds.ends_with('.')) seconds.pop_back();
  return fmt::format("{}PT{}S", ticks < 0 ? "-" : "", seconds);
}

// What becomes of bytes that are not marked as a string.
enum class Bytes : uint8_t { base64, text_if_valid, text };

struct ValueWriter {
  void write(const arrow::Array& values) {
    if (values.IsNull(index) || !arrow::VisitArrayInline(values, this).ok()) json += "null";
  }

  template <typename Values>
  arrow::Status Visit(const Values& values) {
    using Type = typename Values::TypeClass;
    if constexpr (arrow::is_boolean_type<Type>() || arrow::is_integer_type<Type>()) {
      json += fmt::to_string(values.Value(index));
    } else if constexpr (std::is_same_v<Type, arrow::FloatType> ||
                         std::is_same_v<Type, arrow::DoubleType>) {
      json += real_json(values.Value(index));
    } else if constexpr (std::is_same_v<Type, arrow::HalfFloatType>) {
      json += real_json(arrow::util::Float16::FromBits(values.Value(index)).ToDouble());
    } else if constexpr (arrow::is_decimal_type<Type>()) {
      json += values.FormatValue(index);
    } else if constexpr (std::is_same_v<Type, arrow::DurationType>) {
      write_string(
          duration_text(values.Value(index), static_cast<const Type&>(*values.type()).unit()));
    } else if constexpr (arrow::is_base_binary_type<Type>() ||
                         arrow::is_binary_view_like_type<Type>()) {
      write_bytes(values.GetView(index), Type::is_utf8);
    } else if constexpr (std::is_same_v<Type, arrow::FixedSizeBinaryType>) {
      write_bytes(values.GetView(index), false);
    } else if constexpr (requires { values.value_slice(index); }) {
      write_list(*values.value_slice(index));
    } else {
      std::string text = values.GetScalar(index).ValueOr(arrow::MakeScalar(""))->ToString();
      if constexpr (std::is_same_v<Type, arrow::TimestampType>)
        std::ranges::replace(text, ' ', 'T');
      write_string(text);
    }
    return {};
  }

  arrow::Status Visit(const arrow::StructArray& values) {
    json += '{';
    for (int i = 0; i < values.num_fields(); ++i) {
      if (i > 0) json += ',';
      append_json_string(values.struct_type()->field(i)->name(), json);
      ValueWriter{index, bytes_as, json += ':'}.write(*values.field(i));
    }
    json += '}';
    return {};
  }

  arrow::Status Visit(const arrow::DictionaryArray& values) {
    ValueWriter{values.GetValueIndex(index), bytes_as, json, cell}.write(*values.dictionary());
    return {};
  }

  arrow::Status Visit(const arrow::ExtensionArray& values) {
    write(*values.storage());
    return {};
  }

  // A string that is not UTF-8 is for the parser to report.
  void write_bytes(std::string_view bytes, bool is_string) {
    const bool is_text = is_string || bytes_as == Bytes::text ||
                         (bytes_as == Bytes::text_if_valid && is_utf8(bytes));
    if (is_text) return write_string(bytes);
    write_string(arrow::util::base64_encode(bytes));
  }

  void write_string(std::string_view text) {
    if (cell == nullptr) return append_json_string(text, json);
    cell->kind = Value::Kind::text;
    cell->text = text;
  }

  void write_list(const arrow::Array& items) {
    json += '[';
    for (int64_t i = 0; i < items.length(); ++i) {
      ValueWriter{i, bytes_as, json += i > 0 ? "," : ""}.write(items);
    }
    json += ']';
  }

  int64_t index;
  Bytes bytes_as;
  std::string& json;
  Value* cell = nullptr;  // null inside a list or a struct
};

// Strings, times and bytes are text. All else is JSON, which for a long list of numbers is far
// smaller than a Value for each.
Value cell_at(const arrow::Array& values, int64_t index, Bytes bytes_as) {
  Value cell{.kind = Value::Kind::json};
  ValueWriter{index, bytes_as, cell.text, &cell}.write(values);
  return cell;
}

// For each column. Older writers store all text as bytes, so their files have no string column.
std::vector<Bytes> choose_bytes(const arrow::Schema& schema,
                                const std::vector<std::string>& wanted) {
  const bool has_strings = std::ranges::any_of(schema.fields(), [](const auto& field) {
    return arrow::is_string(field->type()->id()) || field->type()->id() == arrow::Type::STRING_VIEW;
  });
  std::vector<Bytes> choices(schema.num_fields(),
                             has_strings ? Bytes::base64 : Bytes::text_if_valid);
  for (int i = 0; i < schema.num_fields(); ++i) {
    const auto names_it = [&](const std::string& name) {
      return ascii_lowered(name) == ascii_lowered(schema.field(i)->name());
    };
    if (std::ranges::any_of(wanted, names_it)) choices[i] = Bytes::text;
  }
  return choices;
}

constexpr int64_t rows_at_a_time = 64;
constexpr int64_t most_decoded_bytes = int64_t{2} << 30;  // at one time

// One open file's memory, with a cap of its own. Arrow's I/O threads may free a buffer after its
// reader has ended, so a pool is never destroyed, but passes to a later file.
class BorrowedPool {
 public:
  BorrowedPool() {
    const std::scoped_lock lock(spare().mutex);
    if (spare().pools.empty()) spare().pools.emplace_back();
    own_.splice(own_.end(), spare().pools, spare().pools.begin());
  }
  BorrowedPool(const BorrowedPool&) = delete;
  BorrowedPool& operator=(const BorrowedPool&) = delete;
  ~BorrowedPool() {
    const std::scoped_lock lock(spare().mutex);
    spare().pools.splice(spare().pools.end(), own_);
  }

  arrow::MemoryPool* get() { return &own_.front().capped; }

 private:
  struct Pool {
    arrow::ProxyMemoryPool counted{arrow::system_memory_pool()};
    arrow::CappedMemoryPool capped{&counted, most_decoded_bytes};
  };
  struct Spare {
    std::mutex mutex;
    std::list<Pool> pools;
  };

  static Spare& spare() {
    static auto* const lasting = new Spare;
    return *lasting;
  }

  std::list<Pool> own_;
};

// A file's metadata may claim any size, so all memory comes from a capped pool.
class ColumnarReader final : public RecordReader {
 public:
  ColumnarReader(Path path, std::vector<std::string> fields)
      : path_(std::move(path)), fields_(std::move(fields)) {}

  std::optional<RawRecord> next() override {
    if (has_failed_) return std::nullopt;
    const arrow::Status status = find_row();
    ++row_;
    has_failed_ = !status.ok();
    if (has_failed_) return RawRecord{RawRecord::Kind::damage, row_, cause_ = describe(status)};
    if (!rows_) return std::nullopt;
    RawRecord record{
        .kind = RawRecord::Kind::row, .line = row_, .row = {.kind = Value::Kind::table}};
    record.row.keys = rows_->schema()->field_names();
    record.row.items.reserve(record.row.keys.size());
    int64_t bytes = 0;
    if (bytes_as_.empty()) bytes_as_ = choose_bytes(*rows_->schema(), fields_);
    for (size_t i = 0; const auto& column : rows_->columns()) {
      bytes +=
          std::ssize(record.row.items.emplace_back(cell_at(*column, index_, bytes_as_[i++])).text);
    }
    ++index_;
    if (bytes <= max_record_bytes) return record;
    cause_ = "the row passes the limit of " + format_bytes(max_record_bytes);
    return RawRecord{RawRecord::Kind::skipped, row_, cause_};
  }

  int64_t stored_bytes_read() const override {
    return static_cast<int64_t>(static_cast<double>(bytes_) * std::min(1.0, share_read_()));
  }

 private:
  using Batch = std::shared_ptr<arrow::RecordBatch>;

  static std::string describe(const arrow::Status& status) {
    if (status.IsOutOfMemory()) {
      return "these rows unpack to more than the limit of " + format_bytes(most_decoded_bytes) +
             "; write the file with smaller pages or batches";
    }
    return "this is not whole Parquet or Arrow data (" +
           status.message().substr(0, status.message().find('\n')) + "); fetch it again";
  }

  // Leaves `rows_` null at the end.
  arrow::Status find_row() {
    try {
      if (!read_batch_) ARROW_RETURN_NOT_OK(open());
      while (!rows_ || index_ == rows_->num_rows()) {
        rows_.reset();
        ARROW_ASSIGN_OR_RAISE(rows_, read_batch_());
        if (!rows_) break;
        if (!parquet_) ARROW_RETURN_NOT_OK(rows_->ValidateFull());  // its offsets are unchecked
        index_ = 0;
      }
    } catch (const parquet::ParquetStatusException& error) {
      return error.status();
    } catch (const parquet::ParquetException& error) {
      return arrow::Status::Invalid(error.what());
    }
    return {};
  }

  arrow::Status open() {
    ARROW_ASSIGN_OR_RAISE(const auto file, arrow::io::ReadableFile::Open(path_, pool_.get()));
    ARROW_ASSIGN_OR_RAISE(bytes_, file->GetSize());
    ARROW_ASSIGN_OR_RAISE(const auto start, file->ReadAt(0, 4));
    ARROW_RETURN_NOT_OK(file->Seek(0));
    if (start->ToString() == "ARRO") return open_arrow_file(file);
    if (start->ToString() == "\xff\xff\xff\xff") return open_arrow_stream(file);
    if (start->ToString() == "vers") return arrow::Status::Invalid("it is a Git LFS pointer");
    return open_parquet(file);
  }

  arrow::Status open_parquet(const std::shared_ptr<arrow::io::ReadableFile>& file) {
    parquet::ReaderProperties pages(pool_.get());
    pages.enable_buffered_stream();  // or it would read a whole row group at once
    pages.set_buffer_size(1 << 18);
    pages.set_page_checksum_verification(true);
    parquet::ArrowReaderProperties batches(/*use_threads=*/false);
    batches.set_pre_buffer(false);
    batches.set_batch_size(rows_at_a_time);
    parquet::arrow::FileReaderBuilder builder;
    ARROW_RETURN_NOT_OK(builder.Open(file, pages));
    ARROW_ASSIGN_OR_RAISE(parquet_, builder.memory_pool(pool_.get())->properties(batches)->Build());
    ARROW_ASSIGN_OR_RAISE(const std::shared_ptr<arrow::RecordBatchReader> reader,
                          parquet_->GetRecordBatchReader());
    read_batch_ = [reader] { return reader->Next(); };
    const auto rows = static_cast<double>(parquet_->parquet_reader()->metadata()->num_rows());
    share_read_ = [this, rows] { return static_cast<double>(row_) / std::max(rows, 1.0); };
    return {};
  }

  arrow::ipc::IpcReadOptions ipc_options() {
    return {.memory_pool = pool_.get(), .use_threads = false};
  }

  arrow::Status open_arrow_file(const std::shared_ptr<arrow::io::ReadableFile>& file) {
    ARROW_ASSIGN_OR_RAISE(const auto reader,
                          arrow::ipc::RecordBatchFileReader::Open(file, ipc_options()));
    const int count = reader->num_record_batches();
    read_batch_ = [this, reader, count]() -> arrow::Result<Batch> {
      if (batches_read_ == count) return nullptr;
      return reader->ReadRecordBatch(batches_read_++);
    };
    share_read_ = [this, count] { return batches_read_ / std::max<double>(count, 1); };
    return {};
  }

  // The form that Hugging Face's `datasets` keeps.
  arrow::Status open_arrow_stream(const std::shared_ptr<arrow::io::ReadableFile>& file) {
    ARROW_ASSIGN_OR_RAISE(const auto reader,
                          arrow::ipc::RecordBatchStreamReader::Open(file, ipc_options()));
    read_batch_ = [reader] { return reader->Next(); };
    share_read_ = [this, file] { return file->Tell().ValueOr(0) / static_cast<double>(bytes_); };
    return {};
  }

  Path path_;
  std::vector<std::string> fields_;  // that will be asked for
  std::vector<Bytes> bytes_as_;
  BorrowedPool pool_;
  std::unique_ptr<parquet::arrow::FileReader> parquet_;
  std::function<arrow::Result<Batch>()> read_batch_;  // null at the end
  std::function<double()> share_read_ = [] { return 0; };
  Batch rows_;
  int64_t index_ = 0;  // in rows_
  int64_t row_ = 0;    // in the file
  int batches_read_ = 0;
  int64_t bytes_ = 0;
  bool has_failed_ = false;
  std::string cause_;  // of the last bad row or the damage
};

class Arrow final : public ArrowPlugin {
 public:
  std::string version() const override { return arrow::GetBuildInfo().version_string; }

  std::unique_ptr<RecordReader> open(const Path& file,
                                     const RecordOptions& options) const override {
    return std::make_unique<ColumnarReader>(file, options.fields);
  }
};

}  // namespace
}  // namespace triax::corpus

TRIAX_EXPORT_PLUGIN(triax::corpus::Arrow)
