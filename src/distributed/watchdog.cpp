#include "distributed/watchdog.h"

#include <chrono>
#include <condition_variable>
#include <format>
#include <utility>

#include <spdlog/spdlog.h>
#include <unistd.h>

#include "endprompt/base/json.h"

namespace endprompt::distributed {
namespace {

using namespace std::chrono_literals;

/// Sleeps for one beat. False if told to stop.
bool beat(const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, 1s, [] { return false; });
  return !stop.stop_requested();
}

/// Counts the beats for which a value has stood still.
struct Stillness {
  int64_t value = -1;
  int64_t beats = 0;
  int64_t observe(int64_t now) { return beats = std::exchange(value, now) == now ? beats + 1 : 0; }
};

}  // namespace

Watchdog::Watchdog(const World& world, Store store)
    : world_(world),
      store_(std::move(store)),
      watcher_([this](const std::stop_token& stop) { watch(stop); }),
      store_watcher_([this](const std::stop_token& stop) { watch_store(stop); }) {}

void Watchdog::set_limit(int64_t seconds, std::string key) {
  const std::lock_guard lock(limit_mutex_);
  limit_ = seconds;
  limit_key_ = std::move(key);
  progress();
}

void Watchdog::watch(const std::stop_token& stop) try {
  const int next = (world_.rank + 1) % world_.size;
  Stillness neighbour;
  Stillness own;
  while (beat(stop)) {
    store_.add(std::format("beat/{}", world_.rank), 1);
    store_.set(std::format("progress/{}", world_.rank), std::to_string(progress_));
    if (const auto verdict = store_.find("verdict")) obey(*verdict, /*ours=*/false);
    unanswered_ = 0;
    if (neighbour.observe(store_.add(std::format("beat/{}", next), 0)) >= kSilenceSeconds) {
      end_job(kFailure, std::format("rank {} is dead or frozen: no sign of life for {} s", next,
                                    kSilenceSeconds));
    }
    const std::lock_guard lock(limit_mutex_);
    if (own.observe(progress_) >= limit_ && limit_ > 0) {
      end_job(kFailure, std::format("rank {} hangs: no progress for {} s ({})", slowest_rank(),
                                    limit_, limit_key_));
    }
  }
} catch (const std::exception&) {
  store_is_gone();
}

/// A store whose host has frozen or dropped off the network blocks `watch` instead of failing it.
void Watchdog::watch_store(const std::stop_token& stop) {
  while (beat(stop)) {
    if (++unanswered_ >= kSilenceSeconds) store_is_gone();
  }
}

/// Every rank reports progress at the same points, so the one that holds up the rest has the least.
int Watchdog::slowest_rank() const {
  std::pair<int64_t, int> slowest{progress_, world_.rank};
  for (int rank = 0; rank < world_.size; ++rank) {
    const auto reported = store_.find(std::format("progress/{}", rank));
    slowest = std::min(slowest, {std::stoll(reported.value_or("0")), rank});
  }
  return slowest.second;
}

void Watchdog::end_job(ExitCode code, const std::string& message) {
  const std::string ours = Json{{"rank", world_.rank}, {"code", code}, {"message", message}}.dump(
      -1, ' ', false, Json::error_handler_t::replace);
  std::string verdict = ours;
  try {
    verdict = store_.claim("verdict", ours);
  } catch (const std::exception&) {
    obey(ours, /*ours=*/true);
  }
  obey(verdict, verdict == ours);
}

void Watchdog::obey(const std::string& verdict, bool ours) {
  ending_.lock();  // Never released: whichever thread comes second waits for the exit.
  const Json parsed = Json::parse(verdict);
  if (ours || !world_.own_launcher) spdlog::error("{}", parsed["message"].get<std::string>());
  // Stay until the verdict has been printed, and read from a store that we may be hosting.
  if (!ours || !world_.own_launcher) std::this_thread::sleep_for(2s);
  ::_exit(parsed["code"]);
}

void Watchdog::store_is_gone() {
  const char* host = world_.launcher_hosts_store ? "the launcher of rank 0" : "rank 0";
  const std::string message = std::format("lost contact with {}, at {}", host, world_.host);
  obey(Json{{"code", kFailure}, {"message", message}}.dump(), /*ours=*/true);
}

}  // namespace endprompt::distributed
