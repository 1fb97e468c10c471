#include "app/serve/dispatcher.h"

#include <chrono>
#include <nlohmann/json.hpp>
#include <utility>

namespace triax::model {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Sampling, temperature, top_k, top_p, min_p, repetition_penalty)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(GenerateOptions, max_tokens, sampling, seed, stop_strings,
                                   opens_text)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(BatchRequest, id, prompt, options, sample, stop_tokens,
                                   alternatives, rates_prompt)

}  // namespace triax::model

namespace triax::app {
namespace {

// A request has the ids from a multiple of this on.
constexpr int64_t ids_per_request = 1 << 16;
// Idle ranks then meet before any timeout, and a client that has left is soon noticed.
constexpr std::chrono::milliseconds longest_wait(100);

}  // namespace

Dispatcher::Ticket::~Ticket() {
  const std::lock_guard lock(dispatcher_.mutex_);
  dispatcher_.mailboxes_.erase(ids_.begin);
  for (int64_t id = ids_.begin; id < ids_.end; ++id) dispatcher_.cancelled_.push_back(id);
}

std::optional<std::vector<model::BatchUpdate>> Dispatcher::Ticket::wait() {
  std::unique_lock lock(dispatcher_.mutex_);
  Mailbox& mailbox = dispatcher_.mailboxes_.at(ids_.begin);
  mailbox.filled.wait_for(lock, longest_wait, [&] { return !mailbox.updates.empty(); });
  if (mailbox.updates.empty() && dispatcher_.is_closed_) return std::nullopt;
  return std::exchange(mailbox.updates, {});
}

std::shared_ptr<Dispatcher::Ticket> Dispatcher::submit(
    const std::vector<model::BatchRequest>& choices) {
  const std::lock_guard lock(mutex_);
  if (std::ssize(mailboxes_) >= most_requests_) return nullptr;
  Range ids{next_id_, next_id_};
  next_id_ += ids_per_request;
  mailboxes_.try_emplace(ids.begin);
  for (const model::BatchRequest& choice : choices) added_.emplace_back(choice).id = ids.end++;
  submitted_.notify_one();
  return std::make_shared<Ticket>(*this, ids);
}

std::string Dispatcher::take_orders(bool waits, bool stops) {
  std::unique_lock lock(mutex_);
  if (waits) submitted_.wait_for(lock, longest_wait, [&] { return !added_.empty(); });
  const nlohmann::json orders = {{"stop", stops},
                                 {"add", std::exchange(added_, {})},
                                 {"cancel", std::exchange(cancelled_, {})}};
  lock.unlock();
  return orders.dump();
}

void Dispatcher::deliver(std::vector<model::BatchUpdate> updates) {
  const std::lock_guard lock(mutex_);
  for (model::BatchUpdate& update : updates) {
    const auto found = mailboxes_.find(update.request / ids_per_request * ids_per_request);
    if (found == mailboxes_.end()) continue;
    update.request -= found->first;
    found->second.updates.push_back(std::move(update));
    found->second.filled.notify_one();
  }
}

void Dispatcher::run(model::Batcher& batcher, runtime::Group& world,
                     const std::function<bool()>& should_stop) {
  while (true) {
    const auto orders = nlohmann::json::parse(runtime::on_first_rank(
        world, [&] { return take_orders(batcher.is_idle(), should_stop()); }));
    if (orders["stop"] == true) return;
    for (const auto& request : orders["add"]) batcher.add(request.get<model::BatchRequest>());
    for (const auto& id : orders["cancel"]) batcher.cancel(id.get<int64_t>());
    deliver(batcher.step());
  }
}

void Dispatcher::close() {
  const std::lock_guard lock(mutex_);
  is_closed_ = true;
}

}  // namespace triax::app
