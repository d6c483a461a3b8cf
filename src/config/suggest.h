#pragma once

#include <string>
#include <vector>

#include "config/keys.h"

namespace endprompt::config {

/// The key that someone who wrote `unknown` most likely meant.
std::string suggest_key(const std::string& unknown, const std::vector<Key>& keys);

}  // namespace endprompt::config
