// Cuts attention into calls that cuDNN has kernels for, each within the workspace.
//
// cuDNN's deterministic gradient stores the gradient of every score. So a call is halved until it
// fits: first its sequences or documents, then its key heads, and then one key head's query heads.
#pragma once

#include <string>
#include <vector>

#include "runtime/plugins/interfaces.h"

namespace triax::runtime::cuda {

struct AttentionPart {
  Range units;  // sequences, or documents
  Range heads;  // query heads
  int64_t workspace_bytes = 0;
};

// A forward pass is given without gradients.
class AttentionCalls {
 public:
  AttentionCalls(const AttentionBackward& op, FusedAttention& cudnn, const DeviceTuning& tuning);

  // Why cuDNN cannot take the operation. Otherwise the parts cover it, in order.
  const std::string& objection() const { return objection_; }
  const std::vector<AttentionPart>& parts() const { return parts_; }

  // The tensors that must lie in the scratch have a shape, but no address yet.
  FusedCall call_of(const AttentionPart& part) const;

  int64_t start_of(int64_t unit) const { return starts_[unit]; }

  // Whether other parts add to the same keys' gradients.
  bool shares_keys(const AttentionPart& part) const { return part.heads.size() < group_; }
  int64_t group() const { return group_; }  // query heads for each key head

 private:
  void add(AttentionPart part, FusedAttention& cudnn);
  bool fits(const FusedCall& call, FusedAttention& cudnn, AttentionPart& part);

  const AttentionBackward& op_;
  int64_t group_;
  int64_t bytes_per_score_;
  int64_t most_workspace_;
  std::vector<int64_t> starts_;  // the units' first rows, and then the end
  std::vector<AttentionPart> parts_;
  std::string objection_;
};

}  // namespace triax::runtime::cuda
