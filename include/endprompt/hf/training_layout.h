#pragma once

#include "endprompt/config/config.h"
#include "endprompt/hf/layout.h"

namespace endprompt::hf {

/// The settings that decide what trains, and what is kept as it was.
struct Trainable {
  Config::Lora lora;
  TrainedParameters parameters = TrainedParameters::kAll;
  /// A teacher is the frozen weights, so it needs every unit of them.
  Objective objective = Objective::kNextToken;

  static Trainable of(const Config& config) {
    return {config.lora, config.train.parameters, config.train.objective};
  }
  bool all_weights() const { return lora.rank == 0 && parameters == TrainedParameters::kAll; }
};

TrainingLayout training_layout(const Architecture& model, const Trainable& trainable);

}  // namespace endprompt::hf
