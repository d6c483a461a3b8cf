#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "endprompt/hf/layout.h"
#include "endprompt/hf/safetensors.h"
#include "endprompt/hf/tensor_source.h"

namespace endprompt::hf {

inline constexpr const char* kIndexFile = "model.safetensors.index.json";

/// The safetensors files that hold a folder's model, whether or not they are all there.
std::vector<fs::path> weight_files(const fs::path& folder);

/// The weights in a Hugging Face folder, in one file or sharded.
class Weights : public TensorSource {
 public:
  /// Reads only the headers, and checks that they hold exactly the tensors of `layout`.
  Weights(const fs::path& folder, const Layout& layout);

  void read(const std::string& name, int64_t first, std::span<float> out) const override;

 private:
  void check_tied_copy(const Slot& embedding) const;

  std::deque<SafetensorsReader> files_;
  std::map<std::string, const SafetensorsReader*> homes_;
};

}  // namespace endprompt::hf
