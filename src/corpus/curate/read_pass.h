// The first pass: from the input files to parts.
#pragma once

#include "corpus/curate/inputs.h"
#include "corpus/curate/job.h"
#include "corpus/filters/quality.h"

namespace triax::corpus::curate {

// Collective. It runs the filters too, except those that wait for a classifier to be trained.
Parts read_inputs(const Job& job, const Inputs& inputs, const QualityModel* model);

}  // namespace triax::corpus::curate
