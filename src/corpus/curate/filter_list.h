// The filters that a recipe can turn on.
#pragma once

#include <memory>
#include <vector>

namespace triax::corpus::curate {

class Filter;

// Defined in filter.h. Each filter's file instantiates it, so a filter needs no header.
template <typename Type>
std::unique_ptr<Filter> make_filter();

using FilterTypes = std::vector<std::unique_ptr<Filter> (*)()>;  // in the order in which they run

extern const FilterTypes built_in_filters;

}  // namespace triax::corpus::curate
