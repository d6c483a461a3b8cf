#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "endprompt/distributed/world.h"

namespace endprompt::distributed {

class Store;
class Watchdog;

/// The ranks of one run, for all but tensors: agreeing on small things, and failing together.
class Job {
 public:
  /// Meets the other ranks and calls `work`. If it throws on any of several ranks, or one of them
  /// dies or hangs, each process prints the cause and exits.
  static void run(const World& world, int64_t timeout_seconds,
                  const std::function<void(Job&)>& work);
  ~Job();

  const World& world() const { return world_; }
  int rank() const { return world_.rank; }
  int size() const { return world_.size; }
  bool alone() const { return world_.alone(); }
  bool leads() const { return world_.rank == 0; }
  /// The most ranks that share one machine.
  int ranks_per_node() const { return ranks_per_node_; }
  const Store& store() const { return *store_; }

  /// Every rank's `value`, by rank. All ranks call it.
  std::vector<std::string> exchange(const std::string& value = {});
  /// Calls `produce` on rank 0 while the others wait, and gives them all its result.
  std::string broadcast(const std::function<std::string()>& produce);

  /// From now on the job ends if `seconds` pass without `progress`. `key` is the setting to name.
  void limit_stalls(int64_t seconds, const std::string& key);
  void progress();

  /// A collective fails when a peer is gone, but cannot say which. This waits for the watchdog to
  /// name it and end the process, and returns only if every rank turns out to be alive.
  void await_verdict() const;

 private:
  Job(const World& world, int64_t timeout_seconds);
  void leave();

  World world_;
  int ranks_per_node_ = 1;
  int64_t exchanges_ = 0;
  std::unique_ptr<Store> server_;
  std::unique_ptr<Store> store_;
  std::unique_ptr<Watchdog> watchdog_;
};

}  // namespace endprompt::distributed
