#include <algorithm>
#include <cstring>

#include "runtime/transports/mpi/control.h"
#include "runtime/transports/mpi/transfer.h"

namespace triax::runtime::mpi {
namespace {

// The first round carries a rank's length and its first bytes, which are often all of them.
constexpr int length_bytes = sizeof(int64_t);
constexpr int first_round_bytes = 256;
constexpr int later_round_bytes = 4 << 20;  // of all ranks together

}  // namespace

ByteGather::ByteGather(const Connections& group, std::string_view bytes)
    : group_(group),
      own_(bytes),
      gathered_(group.size()),
      counts_(group.size()),
      offsets_(group.size()) {}

bool ByteGather::advance(Stream& /*stream*/) {
  if (request_ == MPI_REQUEST_NULL) {
    post_first_round();
    return true;
  }
  if (!is_complete(request_)) return false;
  collect_round();
  post_next_round();
  return true;
}

std::vector<int> ByteGather::awaited() {
  std::vector<int> others = group_.members;  // MPI does not tell which
  others.erase(others.begin() + group_.rank);
  return others;
}

void ByteGather::post_first_round() {
  round_.resize(size_t{first_round_bytes} * group_.size());
  char* piece = &round_[size_t{first_round_bytes} * group_.rank];
  const int64_t length = std::ssize(own_);
  std::memcpy(piece, &length, length_bytes);
  own_.copy(piece + length_bytes, first_round_bytes - length_bytes);
  MPI_Iallgather(MPI_IN_PLACE, 0, MPI_BYTE, round_.data(), first_round_bytes, MPI_BYTE,
                 group_.communicator, &request_);
}

void ByteGather::collect_round() {
  for (int rank = static_cast<int>(lengths_.size()); rank < group_.size(); ++rank) {
    int64_t& length = lengths_.emplace_back();
    std::memcpy(&length, &round_[size_t{first_round_bytes} * rank], length_bytes);
    gathered_[rank].reserve(length);
    offsets_[rank] = first_round_bytes * rank + length_bytes;
    counts_[rank] = static_cast<int>(std::min<int64_t>(length, first_round_bytes - length_bytes));
  }
  for (int rank = 0; rank < group_.size(); ++rank) {
    gathered_[rank].append(round_, offsets_[rank], counts_[rank]);
  }
}

void ByteGather::post_next_round() {
  const int64_t most = std::max(first_round_bytes, later_round_bytes / group_.size());
  int total = 0;
  for (int rank = 0; rank < group_.size(); ++rank) {
    counts_[rank] = static_cast<int>(std::min(most, lengths_[rank] - std::ssize(gathered_[rank])));
    offsets_[rank] = total;
    total += counts_[rank];
  }
  is_done_ = total == 0;
  if (is_done_) return;
  round_.resize(total);
  const int own = group_.rank;
  own_.copy(round_.data() + offsets_[own], counts_[own], gathered_[own].size());
  MPI_Iallgatherv(MPI_IN_PLACE, 0, MPI_BYTE, round_.data(), counts_.data(), offsets_.data(),
                  MPI_BYTE, group_.communicator, &request_);
}

}  // namespace triax::runtime::mpi
