#include "corpus/tokens/documents.h"

#include <algorithm>

#include "base/error.h"

namespace triax::corpus {

int64_t Documents::find(int64_t place) const {
  ensure(place >= 0 && place < tokens(), "a token is in its source");
  // Each look at a mapped index may read a page from disk. Interpolation search needs few looks,
  // and binary search takes over where documents' lengths are too uneven for it.
  constexpr int interpolations = 12;
  Range candidates{0, count()};
  Range places{0, tokens()};
  for (int look = 0;; ++look) {
    const double share = look < interpolations ? static_cast<double>(place - places.begin) /
                                                     static_cast<double>(places.size())
                                               : 0.5;
    const auto skip = static_cast<int64_t>(share * static_cast<double>(candidates.size()));
    const int64_t guess = std::min(candidates.begin + skip, candidates.end - 1);
    const Range found = document(guess);
    if (found.contains(place)) return guess;
    if (place < found.begin) {
      candidates.end = guess;
      places.end = found.begin;
    } else {
      candidates.begin = guess + 1;
      places.begin = found.end;
    }
  }
}

void Documents::cut(Range places, std::vector<Range>& pieces) const {
  if (places.empty()) return;
  for (int64_t index = find(places.begin); !places.empty(); ++index) {
    const Range piece = intersect(document(index), places);
    if (!piece.empty()) pieces.push_back(piece);
    places.begin = piece.end;
  }
}

}  // namespace triax::corpus
