// Fields that a task reaches by a path or changes by a filter, such as "choices.text[0]" and
// "question|strip".
#pragma once

#include <string>
#include <string_view>

#include "corpus/records/value.h"

namespace triax::corpus {

std::string_view root_field(std::string_view name);

// Adds the field to the record under that whole name, unless it has one so named, or lacks what the
// path leads to. Throws an InputError without a place.
void derive_field(const std::string& name, Value& record);

}  // namespace triax::corpus
