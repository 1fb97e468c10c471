#include "corpus/records/arrow/json_values.h"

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
      append_json_string(values.GetScalar(index).ValueOr(arrow::MakeScalar(""))->ToString(), json);
    }
    return {};
  }

  arrow::Status Visit(const arrow::StructArray& values) {
    json += '{';
    for (int i = 0; i < values.num_fields(); ++i) {
      if (i > 0) json += ',';
      append_json_string(values.struct_type()->field(i)->name(), json);
      append_json_value(*values.field(i), index, json += ':');
    }
    json += '}';
    return {};
  }

  arrow::Status Visit(const arrow::DictionaryArray& values) {
    append_json_value(*values.dictionary(), values.GetValueIndex(index), json);
    return {};
  }

  arrow::Status Visit(const arrow::ExtensionArray& values) {
    append_json_value(*values.storage(), index, json);
    return {};
  }

  // Older writers store text as bytes. A string that is not UTF-8 is for the JSON reader to report.
  void write_bytes(std::string_view bytes, bool is_string) {
    if (is_string || is_utf8(bytes)) return append_json_string(bytes, json);
    json += "null";
  }

  void write_list(const arrow::Array& items) {
    json += '[';
    for (int64_t i = 0; i < items.length(); ++i)
      append_json_value(items, i, json += i > 0 ? "," : "");
    json += ']';
  }

  int64_t index;
  std::string& json;
};

}  // namespace

void append_json_value(const arrow::Array& values, int64_t index, std::string& json) {
  ValueWriter writer{index, json};
  if (values.IsNull(index) || !arrow::VisitArrayInline(values, &writer).ok()) json += "null";
}

}  // namespace triax::corpus
