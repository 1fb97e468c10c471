// From matches to the list of documents to remove.
#include <tuple>

#include "corpus/curate/components.h"
#include "corpus/curate/dedup.h"
#include "corpus/curate/sorter.h"

namespace triax::corpus::curate {
namespace {

// A document's first is the one that the log gives: a copy's original, or else its earliest match.
struct RankedDuplicate : Duplicate {
  auto rank() const { return std::tuple(document, similarity != exact_copy, matched); }
  bool operator<(const RankedDuplicate& other) const { return rank() < other.rank(); }
};

template <typename Take>
void for_each_match(const Job& job, const Parts& parts, const Take& take) {
  for (const Part& part : parts.list) {
    const WorkFile file(matches_file(job, part));
    for (Cursor<Match> matches(file, all_records<Match>(file)); !matches.empty();) {
      take(matches.pop());
    }
  }
}

void list_duplicates(const Job& job, const Parts& parts) {
  const int64_t memory = job.pool.memory() / 4;
  Components components(parts.documents(), job.workspace.dedup, 3 * memory);
  for_each_match(job, parts,
                 [&](const Match& match) { components.join(match.document, match.earlier); });

  Sorter<RankedDuplicate> duplicates(job.workspace.dedup, memory);
  for_each_match(job, parts, [&](const Match& match) {
    const int64_t kept = components.first_of(match.document);
    duplicates.add({{match.document, match.earlier, kept, match.similarity}});
    // A document may be tied to the one that stays only through later ones.
    if (match.earlier != kept && match.similarity != exact_copy) {
      duplicates.add({{match.earlier, match.document, kept, match.similarity}});
    }
  });

  FileWriter file(duplicates_file(job));
  int64_t last = -1;
  duplicates.drain([&](const Duplicate& duplicate) {
    if (duplicate.document != last) file.write_record(duplicate);
    last = duplicate.document;
  });
  file.commit();
}

}  // namespace

void join_matches(const Job& job, const Parts& parts) {
  job.pool.run_once("joining duplicates", [&] {
    if (!is_there(duplicates_file(job))) list_duplicates(job, parts);
    return "";
  });
}

}  // namespace triax::corpus::curate
