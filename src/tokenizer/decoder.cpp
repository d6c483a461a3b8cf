#include "tokenizer/decoder.h"

#include <charconv>
#include <optional>
#include <utility>

#include "endprompt/base/text.h"
#include "tokenizer/byte_letters.h"
#include "tokenizer/component.h"

namespace endprompt::tokenization {
namespace {

using Pieces = Decoder::Pieces;

void fuse(Pieces& pieces) { pieces = {join(pieces, "")}; }

/// An added token need not be spelled in byte letters. If it is not, it stands for itself.
std::string bytes_of(const std::string& piece) {
  std::string bytes;
  for (size_t at = 0; at < piece.size(); at += character_at(piece, at).size) {
    const auto byte = byte_of(character_at(piece, at).code);
    if (!byte) return piece;
    bytes += *byte;
  }
  return bytes;
}

void byte_level(Pieces& pieces) {
  std::string bytes;
  for (const std::string& piece : pieces) bytes += bytes_of(piece);
  pieces = {repair_utf8(bytes)};
}

/// Reads a piece such as <0x0A>.
std::optional<char> fallback_byte(std::string_view piece) {
  if (piece.size() != 6 || !piece.starts_with("<0x") || !piece.ends_with('>')) return std::nullopt;
  uint8_t byte = 0;
  if (std::from_chars(&piece[3], &piece[5], byte, 16).ptr != &piece[5]) return std::nullopt;
  return static_cast<char>(byte);
}

void byte_fallback(Pieces& pieces) {
  Pieces result;
  std::string run;
  const auto flush = [&] {
    if (valid_prefix(run) < run.size()) {  // One fault spoils every byte of the run.
      result.insert(result.end(), run.size(), to_utf8(kReplacementCharacter));
    } else if (!run.empty()) {
      result.push_back(run);
    }
    run.clear();
  };
  for (std::string& piece : pieces) {
    if (const auto byte = fallback_byte(piece)) {
      run += *byte;
    } else {
      flush();
      result.push_back(std::move(piece));
    }
  }
  flush();
  pieces = std::move(result);
}

Decoder::Step replace(const Json& step) {
  return [pattern = pattern_of(step),
          content = step.at("content").get<std::string>()](Pieces& pieces) {
    for (std::string& piece : pieces) piece = pattern.replace(piece, content);
  };
}

Decoder::Step strip(const Json& step) {
  return [mark = to_utf8(character_of(step, "content")), front = step.at("start").get<size_t>(),
          back = step.at("stop").get<size_t>()](Pieces& pieces) {
    for (std::string& piece : pieces) {
      std::string_view kept = piece;
      for (size_t i = 0; i < front && kept.starts_with(mark); ++i) kept.remove_prefix(mark.size());
      for (size_t i = 0; i < back && kept.ends_with(mark); ++i) kept.remove_suffix(mark.size());
      piece = std::string(kept);
    }
  };
}

Decoder::Step metaspace(const Json& step) {
  return [mark = Pattern::literal(to_utf8(character_of(step, "replacement"))),
          prefixed = prepend_scheme_of(step) != PrependScheme::kNever](Pieces& pieces) {
    for (size_t i = 0; i < pieces.size(); ++i) {
      pieces[i] = mark.replace(pieces[i], i == 0 && prefixed ? "" : " ");
    }
  };
}

Decoder::Step read_step(const Json& step) {
  const Json& type = step.at("type");
  if (type == "ByteFallback") return byte_fallback;
  if (type == "ByteLevel") return byte_level;
  if (type == "Fuse") return fuse;
  if (type == "Metaspace") return metaspace(step);
  if (type == "Replace") return replace(step);
  if (type == "Strip") return strip(step);
  refuse("decoder", type, "ByteFallback, ByteLevel, Fuse, Metaspace, Replace or Strip");
}

}  // namespace

Decoder::Decoder(const Json& component) : separator_(component.is_null() ? " " : "") {
  for (const Json& step : steps_of(component, "decoders")) steps_.push_back(read_step(step));
}

std::string Decoder::decode(Pieces pieces) const {
  for (const Step& step : steps_) step(pieces);
  return join(pieces, separator_);
}

}  // namespace endprompt::tokenization
