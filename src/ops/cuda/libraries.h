#pragma once

namespace endprompt::ops::cuda {

/// Loads LibTorch's CUDA half, which a command that uses no GPU need not wait for. It must come
/// before LibTorch is first asked anything about CUDA, as it remembers the answer.
void load_libtorch_cuda();

}  // namespace endprompt::ops::cuda
