#include "corpus/curate/recipe.h"

namespace triax::corpus::curate {

const FilterTypes built_in_filters = {
    make_filter<class UrlFilter>,           make_filter<class WhereFilter>,
    make_filter<class LanguageFilter>,      make_filter<class GopherRepetitionFilter>,
    make_filter<class GopherQualityFilter>, make_filter<class C4Filter>,
    make_filter<class FineWebFilter>,       make_filter<class QualityFilter>,
    make_filter<class CleanFilter>,         make_filter<class PiiFilter>,
};

}  // namespace triax::corpus::curate
