// What earlier passes recorded about some of a part's documents, read along with the part.
#pragma once

#include <optional>
#include <vector>

#include "corpus/curate/sorter.h"

namespace triax::corpus::curate {

// The file's records are sorted by their `document`. Without a file there are none.
template <typename Record>
class Annotations {
 public:
  Annotations(const std::optional<Path>& file, Range documents) {
    if (!file) return;
    file_.emplace(*file);
    cursor_.emplace(*file_, records_of<Record>(*file_, documents));
  }
  Annotations(const Annotations&) = delete;
  Annotations& operator=(const Annotations&) = delete;

  // Each document's first record, if it has any. Calls must go through the part in order.
  std::vector<std::optional<Record>> take(Range documents) {
    std::vector<std::optional<Record>> annotations(documents.size());
    while (cursor_ && !cursor_->empty() && cursor_->front().document < documents.end) {
      const Record record = cursor_->pop();
      std::optional<Record>& annotation = annotations[record.document - documents.begin];
      if (!annotation) annotation = record;
    }
    return annotations;
  }

 private:
  std::optional<WorkFile> file_;
  std::optional<Cursor<Record>> cursor_;
};

}  // namespace triax::corpus::curate
