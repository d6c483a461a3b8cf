#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <string>
#include <thread>

#include "distributed/store.h"
#include "endprompt/base/error.h"

namespace endprompt::distributed {

/// Ends this process when any rank of the job fails, dies or hangs, whoever launched them.
///
/// Each rank beats once a second in the store and watches the next rank's beat. The first to see a
/// fault posts a verdict, and all exit with it. Time is counted in the watchdog's own beats, so a
/// job that is suspended as a whole does not condemn itself when it wakes.
class Watchdog {
 public:
  static constexpr int kSilenceSeconds = 20;

  Watchdog(const World& world, Store store);

  /// The job ends if `seconds` pass with no call to `progress`. 0 lifts the limit.
  void set_limit(int64_t seconds, std::string key);
  void progress() { ++progress_; }

  /// Exits without unwinding: the main thread may be inside a collective that will never return.
  [[noreturn]] void end_job(ExitCode code, const std::string& message);

 private:
  void watch(const std::stop_token& stop);
  void watch_store(const std::stop_token& stop);
  int slowest_rank() const;
  [[noreturn]] void obey(const std::string& verdict, bool ours);
  [[noreturn]] void store_is_gone();

  World world_;
  Store store_;
  std::atomic<int64_t> progress_ = 0;
  std::atomic<int> unanswered_ = 0;
  std::mutex ending_;
  std::mutex limit_mutex_;
  int64_t limit_ = 0;
  std::string limit_key_;
  std::jthread watcher_;
  std::jthread store_watcher_;
};

}  // namespace endprompt::distributed
