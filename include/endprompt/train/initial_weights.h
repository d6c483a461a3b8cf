#pragma once

#include <memory>
#include <span>

#include "endprompt/plan/run_spec.h"
#include "endprompt/store/stored_model.h"
#include "endprompt/train/training_state.h"

namespace endprompt {

/// The model's own weights, or random ones under `train.from_scratch`.
std::unique_ptr<hf::TensorSource> base_weights(const RunSpec& spec, const StoredModel& model);

/// Starts a run from `base`, with its query gain, and with fresh adapters if it has any.
///
/// Llama 3's base models leave embedding rows such as <|eot_id|> at almost zero, and RMSNorm's
/// gradient there is huge. Such a row of an end prompt starts from the mean trained row instead.
void load_initial_weights(TrainingState& state, const RunSpec& spec, const hf::TensorSource& base,
                          std::span<const Tokens> end_prompts);

}  // namespace endprompt
