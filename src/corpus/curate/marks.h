// What earlier passes recorded about some of a part's documents, read along with the part.
#pragma once

#include <optional>
#include <vector>

#include "corpus/curate/sorter.h"

namespace triax::corpus::curate {

// The file's records are sorted by their `document`. Without a file there are none.
template <typename Record>
class Marks {
 public:
  Marks(const std::optional<Path>& file, Range documents) {
    if (!file) return;
    file_.emplace(*file);
    cursor_.emplace(*file_, records_of<Record>(*file_, documents));
  }
  Marks(const Marks&) = delete;
  Marks& operator=(const Marks&) = delete;

  // The first record of each of the documents, which follow those of the last call.
  std::vector<std::optional<Record>> take(Range documents) {
    std::vector<std::optional<Record>> marks(documents.size());
    while (cursor_ && !cursor_->empty() && cursor_->front().document < documents.end) {
      const Record record = cursor_->pop();
      std::optional<Record>& mark = marks[record.document - documents.begin];
      if (!mark) mark = record;
    }
    return marks;
  }

 private:
  std::optional<WorkFile> file_;
  std::optional<Cursor<Record>> cursor_;
};

}  // namespace triax::corpus::curate
