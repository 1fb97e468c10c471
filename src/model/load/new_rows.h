// Loads a stored model into one whose tables of tokens or positions have more rows.
#pragma once

#include "model/checkpoint/stored_model.h"

namespace triax::model {

// As StoredModel::load, in fp32. Each new row is the mean of its table's stored rows, so a new
// token starts out no likelier than the average one, and the model's predictions hardly change.
void load_with_new_rows(const StoredModel& model, runtime::Group& world,
                        std::span<const TensorSlice> slices, runtime::Stream& stream,
                        double stall_seconds);

}  // namespace triax::model
