#include "endprompt/distributed/job.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <climits>
#include <format>
#include <random>
#include <ranges>
#include <set>
#include <thread>

#include <unistd.h>

#include "distributed/watchdog.h"

namespace endprompt::distributed {
namespace {

/// How long to wait where the watchdog sets the real limit.
constexpr int64_t kIndefinitely = INT_MAX;

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  ::gethostname(name.data(), HOST_NAME_MAX);
  return name.data();
}

[[noreturn]] void fail_to_meet(int rank, int64_t timeout_seconds) {
  throw std::runtime_error(std::format("rank {} did not join within {} s (train.timeout_seconds)",
                                       rank, timeout_seconds));
}

/// A prefix that no earlier attempt has used. torchrun's store outlives its workers, and its count
/// of restarts misses changes of membership. So each rank makes up a name, and takes only the
/// answer that rank 0 gives under that name.
std::string agree_on_prefix(const World& world, int64_t timeout_seconds) {
  const Store lobby = Store::connect(world, timeout_seconds, "");
  std::random_device entropy;
  std::string name = std::format("{:08x}{:08x}", entropy(), entropy());
  if (world.rank > 0) {
    lobby.set(std::format("waiting/{}", world.rank), name);
    const auto prefix = lobby.await("answer/" + name, timeout_seconds);
    if (!prefix) fail_to_meet(0, timeout_seconds);
    lobby.set(std::format("{}/joined/{}", *prefix, world.rank), "");
    return *prefix;
  }
  std::set<int> missing(std::from_range, std::views::iota(1, world.size));
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(timeout_seconds);
  while (!missing.empty()) {
    if (std::chrono::steady_clock::now() > deadline)
      fail_to_meet(*missing.begin(), timeout_seconds);
    std::erase_if(missing, [&](int rank) {
      if (const auto theirs = lobby.find(std::format("waiting/{}", rank)))
        lobby.set("answer/" + *theirs, name);
      return lobby.find(std::format("{}/joined/{}", name, rank)).has_value();
    });
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return name;
}

}  // namespace

Job::Job(const World& world, int64_t timeout_seconds) : world_(world) {
  if (alone()) return;
  if (leads() && !world.launcher_hosts_store) {
    const bool local = world.one_node || world.host == "127.0.0.1" || world.host == "localhost";
    server_ = std::make_unique<Store>(Store::serve(world.port, /*loopback_only=*/local));
  }
  const std::string prefix = agree_on_prefix(world, timeout_seconds);
  store_ = std::make_unique<Store>(Store::connect(world, timeout_seconds, prefix));
  store_->set(std::format("host/{}", rank()), host_name());
  std::vector<std::string> hosts;
  for (int peer = 0; peer < size(); ++peer) {
    const auto host = store_->await(std::format("host/{}", peer), timeout_seconds);
    if (!host) fail_to_meet(peer, timeout_seconds);
    hosts.push_back(*host);
    ranks_per_node_ = std::max(ranks_per_node_, static_cast<int>(std::ranges::count(hosts, *host)));
  }
  watchdog_ = std::make_unique<Watchdog>(world, Store::connect(world, timeout_seconds, prefix));
}

Job::~Job() = default;

void Job::run(const World& world, int64_t timeout_seconds, const std::function<void(Job&)>& work) {
  Job job(world, timeout_seconds);
  if (job.alone()) return work(job);
  try {
    work(job);
    job.exchange();
  } catch (const InputError& error) {
    job.watchdog_->end_job(kBadInput, first_line_of(error));
  } catch (const std::exception& error) {
    job.watchdog_->end_job(kFailure, std::format("rank {}: {}", job.rank(), first_line_of(error)));
  }
  job.leave();
}

std::vector<std::string> Job::exchange(const std::string& value) {
  if (alone()) return {value};
  const auto key = [round = exchanges_++](int rank) {
    return std::format("exchange/{}/{}", round, rank);
  };
  progress();
  std::vector<std::string> values(size());
  try {
    store_->set(key(rank()), value);
    for (int peer = 0; peer < size(); ++peer)
      values[peer] = store_->await(key(peer), kIndefinitely).value();
  } catch (const std::exception&) {
    await_verdict();
    throw;
  }
  return values;
}

std::string Job::broadcast(const std::function<std::string()>& produce) {
  return exchange(leads() ? produce() : "").front();
}

void Job::limit_stalls(int64_t seconds, const std::string& key) {
  if (watchdog_) watchdog_->set_limit(seconds, key);
}

void Job::progress() {
  if (watchdog_) watchdog_->progress();
}

void Job::await_verdict() const {
  if (watchdog_) std::this_thread::sleep_for(std::chrono::seconds(Watchdog::kSilenceSeconds + 4));
}

/// Rank 0, or its launcher, hosts the store, and so must be the last to go.
void Job::leave() {
  watchdog_.reset();
  const auto key = [](int rank) { return std::format("left/{}", rank); };
  store_->set(key(rank()), "");
  for (int peer = 1; leads() && peer < size(); ++peer)
    store_->await(key(peer), Watchdog::kSilenceSeconds);
}

}  // namespace endprompt::distributed
