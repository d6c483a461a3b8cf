// An event file is a series of TFRecords, each holding one Event of TensorBoard's event.proto. The
// few fields that are needed are encoded here, since LibTorch and SentencePiece each already bring
// a protobuf runtime, and a third would clash with them.

#include "endprompt/store/event_file.h"

#include <bit>
#include <chrono>
#include <format>

namespace endprompt {
namespace {

enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kBytes = 2, kFixed32 = 5 };

template <typename T>
std::string bytes_of(T value) {
  static_assert(std::endian::native == std::endian::little);
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 128; value >>= 7) bytes += static_cast<char>(value | 128);
  return bytes + static_cast<char>(value);
}

std::string field(unsigned number, WireType type, const std::string& value) {
  return varint(number << 3 | type) + (type == kBytes ? varint(value.size()) : "") + value;
}

/// Followed by its CRC-32C, masked as TFRecord has it.
std::string with_checksum(const std::string& bytes) {
  uint32_t crc = ~0U;
  for (const unsigned char byte : bytes) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ (crc % 2 * 0x82f63b78);
  }
  return bytes + bytes_of<uint32_t>(std::rotr(~crc, 15) + 0xa282ead8);
}

double seconds_now() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

fs::path new_file_in(const fs::path& folder) {
  make_folder(folder);
  // Readers take files in the order of their names.
  return folder / std::format("events.out.tfevents.{:.6f}.endprompt", seconds_now());
}

}  // namespace

EventFile::EventFile(const fs::path& folder, int64_t first_step)
    : file_(File::create(new_file_in(folder))) {
  write_event(0, field(/*file_version*/ 3, kBytes, "brain.Event:2"));
  write_event(first_step,
              field(/*session_log*/ 7, kBytes, field(/*status*/ 1, kVarint, varint(/*START*/ 1))));
}

void EventFile::append(const nlohmann::ordered_json& metrics) {
  std::string summary;
  for (const auto& [name, value] : metrics.items()) {
    if (name == "step" || !value.is_number()) continue;
    summary += field(/*value*/ 1, kBytes,
                     field(/*tag*/ 1, kBytes, name) +
                         field(/*simple_value*/ 2, kFixed32, bytes_of(value.get<float>())));
  }
  write_event(metrics.at("step"), field(/*summary*/ 5, kBytes, summary));
}

void EventFile::write_event(int64_t step, const std::string& fields) {
  const std::string event = field(/*wall_time*/ 1, kFixed64, bytes_of(seconds_now())) +
                            field(/*step*/ 2, kVarint, varint(step)) + fields;
  file_.write(with_checksum(bytes_of<uint64_t>(event.size())) + with_checksum(event));
}

}  // namespace endprompt
