// dump_tensors MODEL SAMPLES.jsonl OUT.safetensors cpu|cuda
//
// Writes the logits, the loss and every gradient for a batch, so that the Python tests can compare
// them with transformers'. The samples are lines as `endprompt inspect --json` prints them.

#include <fstream>
#include <iostream>

#include "endprompt/model/backprop.h"
#include "endprompt/model/loss.h"
#include "endprompt/ops/device.h"
#include "endprompt/store/stored_model.h"
#include "support/whole_gradients.h"

namespace endprompt {
namespace {

void dump(const StoredModel& model, const fs::path& input, const fs::path& output,
          c10::Device device) {
  std::vector<Sample> samples;
  std::ifstream lines(input);
  for (std::string line; std::getline(lines, line);) {
    const Json row = Json::parse(line);
    samples.push_back({row["input_ids"], row["position_ids"], row["loss_weights"]});
  }
  const Batch batch =
      collate(samples, {std::ssize(samples.front().input_ids)}, total_weight(samples));
  const Decoder decoder(model.architecture(), device);
  LoadedParameters parameters(decoder.layout(), *model.weights(),
                              at::TensorOptions(at::kFloat).device(device));
  test::WholeGradients gradients(decoder.layout(), device);
  const at::Tensor loss = backpropagate(decoder, parameters, gradients, batch,
                                        next_token_loss(batch, device), {.head_chunk_rows = 50});

  std::map<std::string, at::Tensor> tensors = gradients.by_name();
  tensors["loss"] = loss.to(at::kFloat);
  const Pass pass = decoder.begin(ops::upload(batch.positions, device), batch.samples);
  const Residual stream = decoder.forward(parameters, ops::upload(batch.tokens, device), pass);
  tensors["logits"] =
      decoder.logits(decoder.head(parameters), stream).unflatten(0, {batch.samples, -1});

  std::vector<hf::TensorInfo> infos;
  infos.reserve(tensors.size());
  for (const auto& [name, tensor] : tensors) infos.push_back({name, tensor.sizes().vec()});
  hf::SafetensorsWriter writer(output, infos, hf::Dtype::kFp32);
  for (const auto& [name, tensor] : tensors) writer.append(ops::download<float>(tensor));
  writer.finish();
}

}  // namespace
}  // namespace endprompt

int main(int /*argc*/, char** argv) try {
  using namespace endprompt;
  const c10::Device device =
      ops::open_device(argv[4] == std::string("cpu") ? DeviceKind::kCpu : DeviceKind::kCuda);
  dump(StoredModel(argv[1]), argv[2], argv[3], device);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
