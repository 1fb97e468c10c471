// The operators, methods, filters and tests that chat templates use. None changes a value. Any
// other is refused by name, with an InputError without a place.
#pragma once

#include <initializer_list>
#include <string_view>

#include "model/jinja/value.h"

namespace triax::model::jinja {

struct Arguments {
  // The values of these parameters, by place or by name; undefined where none is given. Refuses any
  // other argument.
  List bind(const std::vector<std::string_view>& parameters) const;

  List positional;
  Dict named;
};

Value apply_operator(std::string_view symbol, const Value& left, const Value& right);

// object[key] and object.name, which differ in whether an entry hides a method.
Value item_of(const Value& object, const Value& key);
Value attribute_of(const Value& object, const Value& name);
Value slice_of(const Value& object, const Value& start, const Value& stop, const Value& step);

Value call_function(std::string_view name, const Arguments& arguments);
Value call_method(std::string_view name, const Value& object, const Arguments& arguments);
Value apply_filter(std::string_view name, const Value& value, const Arguments& arguments);
bool apply_test(std::string_view name, const Value& value, const Arguments& arguments);

}  // namespace triax::model::jinja
