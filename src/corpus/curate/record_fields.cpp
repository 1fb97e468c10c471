#include "corpus/curate/record_fields.h"

#include "base/text_tools.h"

namespace triax::corpus::curate {

Value record_of(const Document& document) {
  return parse_json_value(R"({"id":)" + document.id + document.fields + "}");
}

std::optional<Value> find_field(const Value& record, std::string_view path) {
  if (record.kind == Value::Kind::text && record.text.starts_with('{')) {
    return find_field(parse_printed_object(record.text), path);
  }
  if (const Value* value = record.find(path)) {
    if (value->kind != Value::Kind::text || !strip(value->text).empty()) return *value;
  }
  const size_t dot = path.find('.');
  const Value* inner = dot == std::string_view::npos ? nullptr : record.find(path.substr(0, dot));
  return inner != nullptr ? find_field(*inner, path.substr(dot + 1)) : std::nullopt;
}

}  // namespace triax::corpus::curate
