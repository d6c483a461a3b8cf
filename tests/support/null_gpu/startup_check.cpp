// Takes the place of src/ops/startup_check.cpp. The comparisons still run, but on zeros they
// cannot pass. So only the operator that $NULL_GPU_FAULTY names fails, and with
// $NULL_GPU_FAULTY_CUDNN, only while cuDNN is in use.

#include <ATen/Context.h>

#include "endprompt/base/process.h"
#include "endprompt/ops/self_check.h"

void endprompt::ops::require_agreement(const Comparison& check, c10::Device /*device*/) {
  if (environment("NULL_GPU_FAULTY") != check.op) return;
  if (!environment("NULL_GPU_FAULTY_CUDNN") || at::globalContext().userEnabledCuDNNSDP())
    throw std::runtime_error(check.op + " differs from its reference");
}
