#include "endprompt/distributed/group.h"

#include <malloc.h>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>

#include "distributed/backends.h"
#include "distributed/store.h"
#include "endprompt/base/error.h"
#include "endprompt/base/process.h"
#include "endprompt/ops/buffers.h"

namespace endprompt::distributed {
namespace {

template <typename Action>
auto naming_the_culprit(const Job& job, Action action) {
  try {
    return action();
  } catch (const std::exception&) {
    job.await_verdict();
    throw;
  }
}

BackendPointer make_backend(const Job& job, c10::Device device) {
  const auto store = c10::intrusive_ptr<c10d::Store>::reclaim_copy(&job.store().native());
  if (device.is_cuda() && forced_backend() != Backend::kGloo) {
    const auto make_nccl = reinterpret_cast<decltype(&endprompt_make_nccl)>(
        load_function("libendprompt_nccl.so", "endprompt_make_nccl"));
    return BackendPointer::reclaim(
        naming_the_culprit(job, [&] { return make_nccl(job.world(), device, store); }));
  }
  if (forced_backend() == Backend::kNccl) throw InputError("ENDPROMPT_BACKEND: nccl needs a GPU");
  // Gloo copies each buffer. Left to adapt, malloc would keep those copies in every thread's arena.
  ::mallopt(M_MMAP_THRESHOLD, 1 << 20);
  using Gloo = c10d::ProcessGroupGloo;
  auto options = Gloo::Options::create(kBackendTimeout);
  const auto interface = environment("GLOO_SOCKET_IFNAME");
  options->devices.push_back(interface ? Gloo::createDeviceForInterface(*interface)
                                       : Gloo::createDeviceForHostname(own_address(job.world())));
  return c10::make_intrusive<Gloo>(store, job.rank(), job.size(), options);
}

}  // namespace

Group::Group(Job& job, c10::Device device) : job_(job), device_(device) {
  if (!job.alone()) backend_ = make_backend(job, device).release();
}

template <typename Start>
Pending Group::issue(Start start) {
  if (backend_ == nullptr) return {};
  const c10::intrusive_ptr<c10d::Work> work = naming_the_culprit(job_, start);
  job_.progress();
  Pending pending([work, &job = job_] { naming_the_culprit(job, [&] { work->wait(); }); });
  if (!overlap_) pending.wait();
  return pending;
}

Pending Group::all_gather(const at::Tensor& whole) {
  if (whole.numel() == 0) return {};
  return issue([&] {
    at::Tensor output = whole;
    at::Tensor own = whole.chunk(job_.size())[job_.rank()];
    return std::invoke(kAllGather, backend_, output, own, c10d::AllgatherOptions());
  });
}

Pending Group::reduce_scatter(const at::Tensor& shard, const at::Tensor& whole) {
  if (whole.numel() == 0) return {};
  return issue([&] {
    at::Tensor output = shard;
    at::Tensor input = whole;
    return std::invoke(kReduceScatter, backend_, output, input, c10d::ReduceScatterOptions());
  });
}

void Group::sum(const at::Tensor& values) {
  issue([&] {
    std::vector tensors{values};
    return backend_->allreduce(tensors);
  }).wait();
}

std::vector<int64_t> Group::max(const std::vector<int64_t>& values) {
  std::vector tensors{ops::upload(values, device_)};
  issue([&] { return backend_->allreduce(tensors, {.reduceOp = c10d::ReduceOp::MAX}); }).wait();
  return ops::download<int64_t>(tensors.front());
}

void Group::close() {
  if (backend_ == nullptr) return;
  job_.exchange();  // No rank hangs up while another is still receiving.
  BackendPointer::reclaim(std::exchange(backend_, nullptr))->shutdown();
}

}  // namespace endprompt::distributed
