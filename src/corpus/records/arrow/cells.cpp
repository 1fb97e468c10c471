#include "corpus/records/arrow/cells.h"

#include <arrow/array.h>
#include <arrow/extension_type.h>
#include <arrow/scalar.h>
#include <arrow/visit_array_inline.h>
#include <fmt/format.h>
#include <unicode/ustring.h>

#include <cmath>

#include "base/json_string.h"

namespace triax::corpus {
namespace {

bool is_utf8(std::string_view bytes) {
  UErrorCode status = U_ZERO_ERROR;
  u_strFromUTF8(nullptr, 0, nullptr, bytes.data(), static_cast<int32_t>(bytes.size()), &status);
  return status != U_INVALID_CHAR_FOUND;
}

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
      json += std::isfinite(values.Value(index)) ? fmt::to_string(values.Value(index)) : "null";
    } else if constexpr (arrow::is_base_binary_type<Type>() ||
                         arrow::is_binary_view_like_type<Type>()) {
      write_bytes(values.GetView(index), Type::is_utf8);
    } else if constexpr (requires { values.value_slice(index); }) {
      write_list(*values.value_slice(index));
    } else {
      write_string(values.GetScalar(index).ValueOr(arrow::MakeScalar(""))->ToString());
    }
    return {};
  }

  arrow::Status Visit(const arrow::StructArray& values) {
    json += '{';
    for (int i = 0; i < values.num_fields(); ++i) {
      if (i > 0) json += ',';
      append_json_string(values.struct_type()->field(i)->name(), json);
      ValueWriter{index, json += ':'}.write(*values.field(i));
    }
    json += '}';
    return {};
  }

  arrow::Status Visit(const arrow::DictionaryArray& values) {
    ValueWriter{values.GetValueIndex(index), json, cell}.write(*values.dictionary());
    return {};
  }

  arrow::Status Visit(const arrow::ExtensionArray& values) {
    write(*values.storage());
    return {};
  }

  // Older writers store text as bytes. A string that is not UTF-8 is for the parser to report.
  void write_bytes(std::string_view bytes, bool is_string) {
    if (is_string || is_utf8(bytes)) return write_string(bytes);
    json += "null";
  }

  void write_string(std::string_view text) {
    if (cell == nullptr) return append_json_string(text, json);
    cell->kind = Value::Kind::text;
    cell->text = text;
  }

  void write_list(const arrow::Array& items) {
    json += '[';
    for (int64_t i = 0; i < items.length(); ++i) {
      ValueWriter{i, json += i > 0 ? "," : ""}.write(items);
    }
    json += ']';
  }

  int64_t index;
  std::string& json;
  Value* cell = nullptr;  // null inside a list or a struct
};

}  // namespace

Value cell_at(const arrow::Array& values, int64_t index) {
  Value cell{.kind = Value::Kind::json};
  ValueWriter{index, cell.text, &cell}.write(values);
  return cell;
}

}  // namespace triax::corpus
