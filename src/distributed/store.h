#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "endprompt/distributed/world.h"

namespace c10d {
class Store;
}

namespace endprompt::distributed {

/// One connection to the job's c10d key-value store, or the server itself.
class Store {
 public:
  /// Serves on `port`, or on any free one if that is 0.
  static Store serve(uint16_t port, bool loopback_only);
  /// Only stores with the same `prefix` see each other's keys.
  static Store connect(const World& world, int64_t timeout_seconds, const std::string& prefix);

  uint16_t port() const { return port_; }
  c10d::Store& native() const { return *store_; }

  void set(const std::string& key, const std::string& value) const;
  /// Sets the key unless it is set, and returns what it holds then.
  std::string claim(const std::string& key, const std::string& value) const;
  int64_t add(const std::string& key, int64_t amount) const;
  std::optional<std::string> find(const std::string& key) const;
  /// Waits for the key; nothing comes back if `timeout_seconds` pass first.
  std::optional<std::string> await(const std::string& key, int64_t timeout_seconds) const;

 private:
  Store(std::shared_ptr<c10d::Store> store, uint16_t port)
      : store_(std::move(store)), port_(port) {}

  std::shared_ptr<c10d::Store> store_;
  uint16_t port_;
};

/// The address by which the other ranks can reach this one.
std::string own_address(const World& world);

}  // namespace endprompt::distributed
