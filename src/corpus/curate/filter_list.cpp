#include "corpus/curate/recipe.h"

namespace triax::corpus::curate {

const FilterTypes built_in_filters = {
    make_filter<class LanguageFilter>,
    make_filter<class QualityFilter>,
    make_filter<class CleanFilter>,
};

}  // namespace triax::corpus::curate
