// NCCL between the processes of one machine, over local sockets.
//
// It is as strict as NCCL may be: a send waits for its receive, the launches of all communicators
// run one after another, and sums are rounded after every term.
#include <nccl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <future>
#include <map>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

#include "runtime/gpu/emulator/emulator.h"
#include "runtime/gpu/emulator/values.h"

struct ncclComm {
  int rank;
  int size;
  int gpu;
  std::vector<int> to;    // a socket for what goes to each rank
  std::vector<int> from;  // and one for what comes from it
  std::atomic<ncclResult_t> state = ncclSuccess;
};

namespace triax::emulator {
namespace {

enum class CallKind : size_t { send, receive, all_reduce, reduce_scatter, all_gather };

struct NcclCall {
  CallKind kind;
  std::byte* in;
  std::byte* out;
  size_t count;  // of what goes to one rank
  ncclDataType_t type;
  int peer = 0;

  size_t bytes() const { return count * (type == ncclBfloat16 ? 2 : 4); }
};

// The calls between ncclGroupStart and ncclGroupEnd.
struct Batch {
  bool is_open = false;
  ncclComm_t communicator = nullptr;
  cudaStream_t stream = nullptr;
  std::vector<NcclCall> calls;
};

thread_local Batch batch;

[[noreturn]] void hang() {
  while (true) pause();
}

bool move_bytes(int socket, void* data, size_t bytes, bool sends) {
  for (auto* at = static_cast<std::byte*>(data); bytes > 0;) {
    const ssize_t moved = sends ? send(socket, at, bytes, MSG_NOSIGNAL) : read(socket, at, bytes);
    if (moved < 0 && errno == EINTR) continue;
    if (moved <= 0) return false;
    at += moved;
    bytes -= moved;
  }
  return true;
}

// The receiver says what it expects, and then gets it. If the peer is gone, the GPU waits for ever.
void transfer(ncclComm& communicator, const NcclCall& call, int peer, std::byte* data, bool sends) {
  const int socket = (sends ? communicator.to : communicator.from)[peer];
  const auto kind = static_cast<size_t>(std::max(call.kind, CallKind::receive));
  const std::array<size_t, 3> own = {kind, call.count, call.type};
  std::array<size_t, 3> expected = own;
  const bool asked = move_bytes(socket, expected.data(), sizeof expected, !sends);
  rule(expected == own, "ranks make the same NCCL calls, with the same counts, in the same order");
  if (asked && move_bytes(socket, data, call.bytes(), sends)) return;
  communicator.state = ncclRemoteError;
  hang();
}

void run_messages(ncclComm& communicator, const std::vector<NcclCall>& calls) {
  std::map<std::pair<int, bool>, std::vector<NcclCall>> lanes;
  for (const NcclCall& call : calls) {
    if (call.kind > CallKind::receive) continue;
    lanes[{call.peer, call.kind == CallKind::send}].push_back(call);
  }
  std::vector<std::jthread> threads;
  threads.reserve(lanes.size());
  for (const auto& lane : lanes) {
    threads.emplace_back([&] {
      const auto [peer, sends] = lane.first;
      for (const NcclCall& call : lane.second) {
        transfer(communicator, call, peer, sends ? call.in : call.out, sends);
      }
    });
  }
}

void run_collective(ncclComm& communicator, const NcclCall& call) {
  const size_t bytes = call.bytes();
  const auto for_rank = [&](int rank) {
    return call.in + (call.kind == CallKind::reduce_scatter ? rank * bytes : 0);
  };
  std::vector<std::byte> all(communicator.size * bytes);
  for (int step = 1; step < communicator.size; ++step) {
    const int next = (communicator.rank + step) % communicator.size;
    const int previous = (communicator.rank + communicator.size - step) % communicator.size;
    const std::jthread sender([&] { transfer(communicator, call, next, for_rank(next), true); });
    transfer(communicator, call, previous, &all[previous * bytes], false);
  }
  std::memcpy(&all[communicator.rank * bytes], for_rank(communicator.rank), bytes);
  if (call.kind == CallKind::all_gather) {
    std::memcpy(call.out, all.data(), all.size());
    return;
  }
  const Values terms{all.data(), call.type == ncclBfloat16};
  for (size_t i = (communicator.size - 1) * call.count; i-- > 0;) {
    terms.set(i, terms.get(i) + terms.get(i + call.count));
  }
  std::memcpy(call.out, all.data(), bytes);
}

void inject_fault(ncclComm& communicator) {
  static std::atomic<int> launches = 0;
  if (++launches != 20 || communicator.gpu != 1) return;
  if (has_fault("network")) communicator.state = ncclSystemError;
  if (has_fault("network") || has_fault("stall")) hang();
}

void launch_batch(const Batch& whole) {
  const char* ordered = std::getenv("NCCL_LAUNCH_ORDER_IMPLICIT");
  rule(ordered != nullptr && *ordered == '1', "communicators that share a GPU launch in order");
  static std::shared_future<void> last;
  const auto done = std::make_shared<std::promise<void>>();
  submit(whole.stream, [whole, done, before = std::exchange(last, done->get_future())] {
    if (before.valid()) before.wait();
    inject_fault(*whole.communicator);
    for (const NcclCall& call : whole.calls) {
      if (call.kind > CallKind::receive) run_collective(*whole.communicator, call);
    }
    run_messages(*whole.communicator, whole.calls);
    done->set_value();
  });
}

// A buffer holds this many times the call's count.
ncclResult_t add_call(NcclCall call, const void* in, int in_parts, void* out, int out_parts,
                      ncclComm_t communicator, cudaStream_t stream) {
  rule(batch.is_open, "calls that must progress together are made in a group");
  rule(batch.calls.empty() || (batch.communicator == communicator && batch.stream == stream),
       "a group has one communicator and one stream");
  rule(communicator->gpu == selected_gpu(), "a communicator is used with its own GPU");
  const size_t bytes = call.bytes();
  if (in != nullptr) call.in = reach(in, in_parts * bytes);
  if (out != nullptr) call.out = reach(out, out_parts * bytes);
  if (in != nullptr && out != nullptr) {
    const size_t own = communicator->rank * bytes;
    const bool apart =
        call.in + in_parts * bytes <= call.out || call.out + out_parts * bytes <= call.in;
    rule(apart || call.in + (in_parts > 1 ? own : 0) == call.out + (out_parts > 1 ? own : 0),
         "in place, a rank's part lies at its own offset of the whole");
  } else {
    rule(call.peer >= 0 && call.peer < communicator->size && call.peer != communicator->rank,
         "a message's peer is another rank");
  }
  batch.communicator = communicator;
  batch.stream = stream;
  batch.calls.push_back(call);
  return ncclSuccess;
}

void require_sum(ncclDataType_t type, ncclRedOp_t reduction) {
  rule(reduction == ncclSum && type != ncclInt32, "the emulator only sums fp32 and bf16");
}

// An abstract address, which leaves no file behind.
sockaddr_un address_of(const ncclUniqueId& id, int rank) {
  sockaddr_un address{.sun_family = AF_UNIX};
  std::snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "%.80s-%d", id.internal, rank);
  return address;
}

int connect_to(const sockaddr_un& address) {
  const int link = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  while (connect(link, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return link;
}

}  // namespace
}  // namespace triax::emulator

using namespace triax::emulator;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the declarations are NVIDIA's

ncclResult_t ncclGetVersion(int* version) {
  *version = NCCL_VERSION_CODE;
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclRemoteError ? "a remote process exited" : "a system call failed";
}

const char* ncclGetLastError(ncclComm_t) { return ""; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  const long long now = std::chrono::steady_clock::now().time_since_epoch().count();
  *id = {};
  std::snprintf(id->internal, sizeof id->internal, "triax-emulator-%d-%lld", getpid(), now);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* communicator, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  rule(config->size == sizeof *config, "a communicator's settings start from NCCL's initializer");
  if (config->maxCTAs > 0 && std::getenv("TRIAX_EMULATED_COUNTS") != nullptr) {
    std::fprintf(stderr, "a communicator keeps to %d multiprocessors\n", config->maxCTAs);
  }
  if (has_fault("hidden")) return ncclUnhandledCudaError;
  auto* made =
      new ncclComm{rank, size, selected_gpu(), std::vector(size, -1), std::vector(size, -1)};
  const sockaddr_un own = address_of(id, rank);
  const int door = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  rule(bind(door, reinterpret_cast<const sockaddr*>(&own), sizeof own) == 0 &&
           listen(door, size) == 0,
       "a communicator's id is used once, by ranks that differ");
  for (int peer = 0; peer < size; ++peer) {
    if (peer == rank) continue;
    std::array hello = {rank, made->gpu};
    made->to[peer] = connect_to(address_of(id, peer));
    move_bytes(made->to[peer], hello.data(), sizeof hello, true);
  }
  for (int others = 1; others < size; ++others) {
    const int link = accept(door, nullptr, nullptr);
    std::array<int, 2> hello{};
    rule(move_bytes(link, hello.data(), sizeof hello, false), "all ranks connect");
    rule(hello[1] != made->gpu, "no two ranks of a communicator have one GPU");
    made->from[hello[0]] = link;
  }
  close(door);
  *communicator = made;
  return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t communicator) {
  for (const int link : communicator->to) close(link);
  for (const int link : communicator->from) close(link);
  delete communicator;
  return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator, ncclResult_t* state) {
  *state = communicator->state;
  return ncclSuccess;
}

ncclResult_t ncclGroupStart() {
  rule(!std::exchange(batch.is_open, true), "the emulator's groups do not nest");
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  rule(batch.is_open, "a group ends after it starts");
  const Batch whole = std::exchange(batch, {});
  if (!whole.calls.empty()) launch_batch(whole);
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* in, void* out, size_t count, ncclDataType_t type,
                           ncclRedOp_t reduction, ncclComm_t communicator, cudaStream_t stream) {
  require_sum(type, reduction);
  return add_call({.kind = CallKind::all_reduce, .count = count, .type = type}, in, 1, out, 1,
                  communicator, stream);
}

ncclResult_t ncclReduceScatter(const void* in, void* out, size_t count, ncclDataType_t type,
                               ncclRedOp_t reduction, ncclComm_t communicator,
                               cudaStream_t stream) {
  require_sum(type, reduction);
  return add_call({.kind = CallKind::reduce_scatter, .count = count, .type = type}, in,
                  communicator->size, out, 1, communicator, stream);
}

ncclResult_t ncclAllGather(const void* in, void* out, size_t count, ncclDataType_t type,
                           ncclComm_t communicator, cudaStream_t stream) {
  return add_call({.kind = CallKind::all_gather, .count = count, .type = type}, in, 1, out,
                  communicator->size, communicator, stream);
}

ncclResult_t ncclSend(const void* in, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t communicator, cudaStream_t stream) {
  return add_call({.kind = CallKind::send, .count = count, .type = type, .peer = peer}, in, 1,
                  nullptr, 0, communicator, stream);
}

ncclResult_t ncclRecv(void* out, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t communicator, cudaStream_t stream) {
  return add_call({.kind = CallKind::receive, .count = count, .type = type, .peer = peer}, nullptr,
                  0, out, 1, communicator, stream);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
