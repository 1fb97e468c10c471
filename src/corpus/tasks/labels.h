// Finds the choice that each example's label names.
#pragma once

#include <span>

#include "corpus/tasks/examples.h"

namespace triax::corpus {

// Sets each example's `label`, by the task's names for the choices or else by the one form that
// fits all examples. Throws InputError if none fits, or if two fit and differ.
void resolve_labels(const Task& task, std::span<Example> examples);

}  // namespace triax::corpus
