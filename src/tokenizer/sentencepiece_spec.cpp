#include "tokenizer/sentencepiece_spec.h"

#include <cstdint>

#include "endprompt/base/error.h"

namespace endprompt::tokenization {
namespace {

// Field numbers from sentencepiece_model.proto.
enum ModelField : uint8_t { kTrainer = 2, kNormalizer = 3 };
enum TrainerField : uint8_t { kModelType = 3, kSpaceAsSuffix = 24, kByteFallback = 35 };
enum NormalizerField : uint8_t { kName = 1, kRules, kAddsPrefix, kTrimsSpaces, kEscapesSpaces };
constexpr uint64_t kBpeModel = 2;

enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kBytes = 2, kFixed32 = 5 };

struct Field {
  uint64_t number;
  uint64_t value;
  std::string_view bytes;
};

[[noreturn]] void malformed() { throw InputError("not a SentencePiece model, or a damaged one"); }

std::string_view take(std::string_view& message, uint64_t size) {
  if (size > message.size()) malformed();
  const std::string_view taken = message.substr(0, size);
  message.remove_prefix(size);
  return taken;
}

uint64_t take_varint(std::string_view& message) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const uint64_t byte = take(message, 1)[0] & 0xFF;
    value |= (byte & 0x7F) << shift;
    if (byte < 0x80) return value;
  }
  malformed();
}

Field take_field(std::string_view& message) {
  const uint64_t tag = take_varint(message);
  const uint64_t number = tag >> 3;
  switch (tag & 7) {
    case kVarint:
      return {number, take_varint(message), {}};
    case kBytes:
      return {number, 0, take(message, take_varint(message))};
    case kFixed32:
      return {number, 0, take(message, 4)};
    case kFixed64:
      return {number, 0, take(message, 8)};
    default:
      malformed();
  }
}

void read_trainer(std::string_view message, SentencePieceSpec& spec) {
  while (!message.empty()) {
    const auto [number, value, bytes] = take_field(message);
    if (number == kModelType) spec.is_bpe = value == kBpeModel;
    if (number == kSpaceAsSuffix) spec.space_as_suffix = value != 0;
    if (number == kByteFallback) spec.byte_fallback = value != 0;
  }
}

void read_normalizer(std::string_view message, SentencePieceSpec& spec) {
  while (!message.empty()) {
    const auto [number, value, bytes] = take_field(message);
    if (number == kName) spec.rules_are_nfkc = bytes == "nfkc" || bytes == "nmt_nfkc";
    if (number == kRules) spec.has_rules = !bytes.empty();
    if (number == kAddsPrefix) spec.adds_prefix = value != 0;
    if (number == kTrimsSpaces) spec.trims_spaces = value != 0;
    if (number == kEscapesSpaces) spec.escapes_spaces = value != 0;
  }
}

}  // namespace

SentencePieceSpec::SentencePieceSpec(std::string_view model) {
  while (!model.empty()) {
    const Field field = take_field(model);
    if (field.number == kTrainer) read_trainer(field.bytes, *this);
    if (field.number == kNormalizer) read_normalizer(field.bytes, *this);
  }
}

std::string without_prefix(std::string_view model) {
  // Protobuf merges a message that is given twice, and the later value of a field wins.
  return std::string(model).append({kNormalizer << 3 | kBytes, 2, kAddsPrefix << 3 | kVarint, 0});
}

}  // namespace endprompt::tokenization
