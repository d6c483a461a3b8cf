#pragma once

#include <string>
#include <tuple>

#include <gtest/gtest.h>

#include "endprompt/ops/device.h"

namespace endprompt::test {

/// A test that runs in each precision on each device, and is skipped where there is no GPU.
class OnEachDevice : public ::testing::TestWithParam<std::tuple<DeviceKind, Precision>> {
 public:
  static auto cases() {
    return ::testing::Combine(::testing::Values(DeviceKind::kCpu, DeviceKind::kCuda),
                              ::testing::Values(Precision::kFp32, Precision::kBf16));
  }
  static std::string name(const ::testing::TestParamInfo<ParamType>& info) {
    return std::string(std::get<0>(info.param) == DeviceKind::kCpu ? "cpu" : "cuda") +
           (std::get<1>(info.param) == Precision::kFp32 ? "_fp32" : "_bf16");
  }

 protected:
  void SetUp() override {
    if (std::get<0>(GetParam()) == DeviceKind::kCuda && ops::visible_gpus().usable == 0) {
      GTEST_SKIP() << ops::visible_gpus().why_none;
    }
  }
  static c10::Device device() { return ops::open_device(std::get<0>(GetParam())); }
  static Precision precision() { return std::get<1>(GetParam()); }
  static c10::ScalarType dtype() { return ops::dtype_of(precision()); }
};

}  // namespace endprompt::test
