#include "distributed/store.h"

#include <array>
#include <format>
#include <system_error>
#include <thread>

#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>
#include <unistd.h>

#include "endprompt/base/error.h"

namespace endprompt::distributed {
namespace {

std::shared_ptr<c10d::Store> shared(const c10::intrusive_ptr<c10d::Store>& store) {
  return {store.get(), [store](c10d::Store* /*kept alive by the capture*/) {}};
}

std::vector<uint8_t> bytes_of(const std::string& text) { return {text.begin(), text.end()}; }
std::string text_of(const std::vector<uint8_t>& bytes) { return {bytes.begin(), bytes.end()}; }

/// Left to itself, TCPStore listens on every interface.
int listen_on_loopback(uint16_t& port) {
  sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  const int on = 1;
  const int socket = ::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (socket < 0 || ::setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
      ::bind(socket, generic, size) != 0 || ::listen(socket, SOMAXCONN) != 0 ||
      ::getsockname(socket, generic, &size) != 0) {
    const int cause = errno;
    throw std::system_error(cause, std::generic_category(),
                            std::format("cannot listen on port {}", port));
  }
  port = ntohs(address.sin_port);
  return socket;
}

}  // namespace

Store Store::serve(uint16_t port, bool loopback_only) {
  c10d::TCPStoreOptions options{.isServer = true, .waitWorkers = false};
  if (loopback_only) options.masterListenFd = listen_on_loopback(port);
  options.port = port;
  return {shared(c10::make_intrusive<c10d::TCPStore>("127.0.0.1", options)), port};
}

Store Store::connect(const World& world, int64_t timeout_seconds, const std::string& prefix) {
  const c10d::TCPStoreOptions options{.port = world.port,
                                      .timeout = std::chrono::seconds(timeout_seconds)};
  const bool on_loopback = world.one_node && !world.launcher_hosts_store;
  const auto client =
      c10::make_intrusive<c10d::TCPStore>(on_loopback ? "127.0.0.1" : world.host, options);
  return {shared(c10::make_intrusive<c10d::PrefixStore>("endprompt" + prefix, client)), world.port};
}

void Store::set(const std::string& key, const std::string& value) const {
  store_->set(key, bytes_of(value));
}

std::string Store::claim(const std::string& key, const std::string& value) const {
  return text_of(store_->compareSet(key, std::vector<uint8_t>(), bytes_of(value)));
}

int64_t Store::add(const std::string& key, int64_t amount) const {
  return store_->add(key, amount);
}

std::optional<std::string> Store::find(const std::string& key) const {
  if (!store_->check({key})) return std::nullopt;
  return text_of(store_->get(key));
}

std::optional<std::string> Store::await(const std::string& key, int64_t timeout_seconds) const {
  using Clock = std::chrono::steady_clock;
  const auto start = Clock::now();
  // TCPStore's own wait reports a timeout with a page of warnings.
  for (Clock::duration waited{}; waited < std::chrono::seconds(timeout_seconds);
       waited = Clock::now() - start) {
    if (auto value = find(key)) return value;
    std::this_thread::sleep_for(
        std::min<Clock::duration>(waited / 8, std::chrono::milliseconds(200)));
  }
  return std::nullopt;
}

std::string own_address(const World& world) {
  if (world.one_node) return "127.0.0.1";
  // Connecting a datagram socket sends nothing, but makes the kernel choose the route.
  addrinfo hints{};
  hints.ai_socktype = SOCK_DGRAM;
  addrinfo* found = nullptr;
  if (const int error = ::getaddrinfo(world.host.c_str(), "9", &hints, &found); error != 0) {
    throw InputError("MASTER_ADDR: {}: {}", world.host, ::gai_strerror(error));
  }
  std::array<char, NI_MAXHOST> name{};
  for (const addrinfo* peer = found; peer != nullptr && name[0] == '\0'; peer = peer->ai_next) {
    sockaddr_storage own{};
    auto* generic = reinterpret_cast<sockaddr*>(&own);
    socklen_t size = sizeof own;
    const int socket = ::socket(peer->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (socket < 0) continue;
    if (::connect(socket, peer->ai_addr, peer->ai_addrlen) == 0 &&
        ::getsockname(socket, generic, &size) == 0) {
      ::getnameinfo(generic, size, name.data(), name.size(), nullptr, 0, NI_NUMERICHOST);
    }
    ::close(socket);
  }
  ::freeaddrinfo(found);
  if (name[0] == '\0') throw InputError("MASTER_ADDR: there is no route to {}", world.host);
  return name.data();
}

}  // namespace endprompt::distributed
