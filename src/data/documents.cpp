#include "data/documents.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <utility>

#include "base/error.h"

namespace triax {

int64_t Documents::find(int64_t place) const {
  ensure(place >= 0 && place < tokens(), "a token is in its source");
  // Document `low` starts at or before the place and `high` after it, even in a damaged index.
  int64_t low = 0;
  int64_t high = count();
  while (high - low > 1) {
    const int64_t middle = low + (high - low) / 2;
    (document(middle).begin <= place ? low : high) = middle;
  }
  return low;
}

void Documents::cut(Range places, std::vector<Range>& pieces) const {
  if (places.empty()) return;
  for (int64_t index = find(places.begin); !places.empty(); ++index) {
    const Range piece = intersect(document(index), places);
    if (!piece.empty()) pieces.push_back(piece);
    places.begin = piece.end;
  }
}

int64_t training_tokens(const Documents& documents, double fraction, int64_t least) {
  const int64_t total = documents.tokens();
  const int64_t held_out = std::llround(fraction * static_cast<double>(total));
  if (held_out == 0) return total;

  const int64_t cut = total - held_out;
  auto [nearer, farther] = documents.document(documents.find(cut));
  if (farther - cut < cut - nearer) std::swap(nearer, farther);
  for (const int64_t start : {nearer, farther}) {
    const bool close = 2 * std::abs(start - cut) <= std::min(cut, held_out);
    if (close && start >= least && total - start >= least) return start;
  }
  return held_out >= least ? cut : total;
}

}  // namespace triax
