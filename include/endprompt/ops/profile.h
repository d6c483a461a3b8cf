#pragma once

#include <cstdint>
#include <map>
#include <string>

#include <c10/core/Device.h>

namespace endprompt::ops {

/// While one exists, the operators that this thread calls are timed into it. On a GPU that means
/// waiting for each of them, which slows a step a little and keeps collectives from overlapping.
class Profile {
 public:
  struct Entry {
    int64_t calls = 0;
    double seconds = 0;
  };

  /// Times its own scope. Spans do not nest.
  class Span {
   public:
    explicit Span(const char* name);
    Span(const Span&) = delete;
    Span& operator=(const Span&) = delete;
    ~Span();

   private:
    const char* name_;
    double start_;
  };

  explicit Profile(c10::Device device);
  Profile(const Profile&) = delete;
  Profile& operator=(const Profile&) = delete;
  ~Profile();

  /// By operator. "other" is the rest of the time since the profile began.
  std::map<std::string, Entry> entries() const;

 private:
  double now() const;

  c10::Device device_;
  double start_;
  std::map<std::string, Entry> entries_;
};

}  // namespace endprompt::ops
