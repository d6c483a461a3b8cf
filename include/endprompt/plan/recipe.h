#pragma once

#include "endprompt/config/config.h"
#include "endprompt/store/stored_model.h"

namespace endprompt {

/// `config` with what only the base can tell: a target that was given as a multiple, and the
/// defaults of `train.recipe`. The rate is left out unless the weights are at hand.
Config completed_for(const Config& config, const StoredModel& base);

/// What the recipe chose, as "key: value".
std::vector<std::string> recipe_choices(const Config& given, const Config& completed);

}  // namespace endprompt
