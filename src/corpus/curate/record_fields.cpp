#include "corpus/curate/record_fields.h"

#include "base/text_tools.h"
#include "corpus/records/record_reader.h"

namespace triax::corpus::curate {
namespace {

std::optional<Value> find_within(const Value& object, std::string_view path) {
  if (object.kind == Value::Kind::text && object.text.starts_with('{')) {
    return find_within(parse_json_value(object.text), path);
  }
  if (const Value* value = object.find(path)) {
    if (value->kind != Value::Kind::text || !strip(value->text).empty()) return *value;
  }
  const size_t dot = path.find('.');
  const Value* inner = dot == std::string_view::npos ? nullptr : object.find(path.substr(0, dot));
  return inner != nullptr ? find_within(*inner, path.substr(dot + 1)) : std::nullopt;
}

std::string place_of(const Document& document) {
  return "the document " + printable(document.id, 200);
}

}  // namespace

RecordFields::RecordFields(const Document& document)
    : document_(document), record_(at_place(place_of(document), [&] {
        return parse_json_value(R"({"id":)" + document.id + document.fields + "}");
      })) {}

std::optional<Value> RecordFields::find(std::string_view path) const {
  return at_place(place_of(document_), [&] { return find_within(record_, path); });
}

}  // namespace triax::corpus::curate
