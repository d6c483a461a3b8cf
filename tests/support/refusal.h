#pragma once

#include <string>

#include <gmock/gmock.h>

#include "endprompt/base/error.h"

namespace endprompt::test {

/// Matches a callable that throws a one-line InputError containing every one of `phrases`.
template <typename... Phrases>
auto Refuses(const Phrases&... phrases) {
  using ::testing::HasSubstr;
  return ::testing::ThrowsMessage<InputError>(
      ::testing::AllOf(::testing::Not(HasSubstr("\n")), HasSubstr(std::string(phrases))...));
}

}  // namespace endprompt::test
