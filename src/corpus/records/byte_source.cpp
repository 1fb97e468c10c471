#include "corpus/records/byte_source.h"

#include <utility>

namespace triax::corpus {

std::string_view ByteSource::next_block() {
  while (piece_.bytes.empty()) {
    if (const std::string fault = std::exchange(piece_.fault, {}); !fault.empty()) {
      throw DamageError("{} in the member at byte {}; fetch the file again", fault, piece_.member);
    }
    std::optional<MemberPiece> next = members_.next();
    if (!next) return {};
    piece_ = std::move(*next);
  }
  return std::exchange(piece_.bytes, {});
}

}  // namespace triax::corpus
