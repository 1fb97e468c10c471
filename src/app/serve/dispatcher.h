// Carries requests from the server's threads to the ranks that run the model, and updates back.
#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "model/infer/batcher.h"

namespace triax::app {

class Dispatcher {
 public:
  // A request's place. Dropping it cancels whatever is left of the request.
  class Ticket {
   public:
    Ticket(Dispatcher& dispatcher, Range ids) : dispatcher_(dispatcher), ids_(ids) {}
    Ticket(const Ticket&) = delete;
    Ticket& operator=(const Ticket&) = delete;
    ~Ticket();

    // Waits a moment for updates, which name the choices by their indices. Nothing once the
    // dispatcher is closed.
    std::optional<std::vector<model::BatchUpdate>> wait();

   private:
    Dispatcher& dispatcher_;
    Range ids_;
  };

  explicit Dispatcher(int64_t most_requests) : most_requests_(most_requests) {}

  // Null if too many requests are running or waiting.
  std::shared_ptr<Ticket> submit(const std::vector<model::BatchRequest>& choices);

  // Collective. Only the first rank's dispatcher gets requests, and only it calls `should_stop`.
  void run(model::Batcher& batcher, runtime::Group& world,
           const std::function<bool()>& should_stop);
  void close();

 private:
  struct Mailbox {
    std::vector<model::BatchUpdate> updates;
    std::condition_variable filled;
  };

  std::string take_orders(bool waits, bool stops);
  void deliver(std::vector<model::BatchUpdate> updates);

  const int64_t most_requests_;
  std::mutex mutex_;  // guards the rest
  std::condition_variable submitted_;
  std::vector<model::BatchRequest> added_;
  std::vector<int64_t> cancelled_;
  std::map<int64_t, Mailbox> mailboxes_;  // by first id
  int64_t next_id_ = 0;
  bool is_closed_ = false;
};

}  // namespace triax::app
