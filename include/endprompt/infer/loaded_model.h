// A whole model on one device.

#pragma once

#include <string>

#include "endprompt/infer/engine.h"

namespace endprompt::infer {

/// Where a model is to run, and what is left there for KV caches.
struct Placement {
  Placement(const hf::Architecture& architecture, c10::Device where, Auto<Precision> wanted);

  /// `origin` names the length in an error.
  void require_room(int64_t tokens, const std::string& origin) const;

  hf::Architecture model;
  c10::Device device;
  DeviceKind kind;
  Precision precision;
  c10::ScalarType dtype;
  int64_t cache_bytes;
};

/// On a GPU, the operators are checked first.
struct LoadedModel {
  LoadedModel(const hf::TensorSource& weights, const Placement& place);

  Decoder decoder;
  LoadedParameters parameters;
  Engine engine;
};

}  // namespace endprompt::infer
