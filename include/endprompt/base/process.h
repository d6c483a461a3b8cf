#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace endprompt {

/// An environment variable, if it is set and not empty.
std::optional<std::string> environment(const char* name);

/// $XDG_CACHE_HOME, or ~/.cache.
std::filesystem::path user_cache_folder();

/// A null-terminated list for exec, which points into `strings`.
std::vector<char*> c_strings(std::vector<std::string>& strings);

/// The file that this process runs.
std::filesystem::path own_program();

/// Loads one of our modules from the run path, and finds a function in it.
void* load_function(const char* module, const char* name);

}  // namespace endprompt
