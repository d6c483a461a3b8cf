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

/// Whether they are all there.
bool has_weights(const fs::path& folder);

/// The weights in a Hugging Face folder, in one file or sharded.
class Weights : public TensorSource {
 public:
  /// Reads only the headers. Where config.json ties the two, the embedding or the head may stand
  /// for both.
  Weights(const fs::path& folder, bool tied);

  /// Refuses unless the files hold exactly the tensors of `layout`.
  void require(const Layout& layout) const;
  /// Whether both matrices are stored, and differ. transformers then leaves them untied.
  bool head_differs() const;

  void read(const std::string& name, int64_t first, std::span<float> out) const override;

 private:
  struct Home {
    const SafetensorsReader* file;
    const SafetensorsReader::Entry* entry;
  };

  std::string listing_;
  std::deque<SafetensorsReader> files_;
  std::map<std::string, Home> homes_;
};

}  // namespace endprompt::hf
