#include "tokenizer/pattern.h"

#include <array>
#include <cctype>
#include <limits>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "endprompt/base/json.h"

namespace endprompt::tokenization {
namespace {

/// What one thread needs in order to match.
struct Matcher {
  /// Address space, which is only touched by a pattern that repeats a group.
  static constexpr size_t kLargestStack = size_t{1} << 28;

  Matcher() {
    pcre2_jit_stack_assign(context, nullptr, stack);
    pcre2_set_match_limit(context, std::numeric_limits<uint32_t>::max());
  }
  Matcher(const Matcher&) = delete;
  ~Matcher() {
    pcre2_match_data_free(data);
    pcre2_match_context_free(context);
    pcre2_jit_stack_free(stack);
  }

  pcre2_match_data* data = pcre2_match_data_create(1, nullptr);
  const PCRE2_SIZE* offsets = pcre2_get_ovector_pointer(data);
  pcre2_match_context* context = pcre2_match_context_create(nullptr);
  pcre2_jit_stack* stack = pcre2_jit_stack_create(size_t{1} << 15, kLargestStack, nullptr);
};

[[noreturn]] void fail(std::string_view source, int error) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  throw InputError("tokenizer pattern {}: {}", excerpt(source),
                   reinterpret_cast<const char*>(message.data()));
}

/// The escape, or else the single byte, with which `source` begins.
std::string_view first_element(std::string_view source) {
  if (source[0] != '\\') return source.substr(0, 1);
  const size_t close = source.find('}');
  const bool braced = source.size() > 2 && std::isalpha(source[1] & 0xFF) && source[2] == '{';
  return source.substr(0, braced && close != std::string_view::npos ? close + 1 : 2);
}

/// Whether the engines agree on an escape. They differ on \w, \b and \h, and on scripts, so the
/// only properties let through are general categories.
bool is_portable(std::string_view escape) {
  if (escape.size() < 2 || !std::isalpha(escape[1] & 0xFF)) return true;
  if (escape[1] == 'p' || escape[1] == 'P') return escape.size() == 5 || escape.size() == 6;
  return std::string_view("dDfnrsStx").find(escape[1]) != std::string_view::npos;
}

std::string translate(std::string_view source) {
  // PCRE2's own \s also takes U+180E, which Unicode 6.3 removed from White_Space.
  const std::string space = R"(\t-\r\x{85}\p{Z})";
  std::string translated;
  bool in_class = false;
  for (std::string_view rest = source; !rest.empty();) {
    const std::string_view element = first_element(rest);
    // To Oniguruma these are a nested class, an intersection, a repeated repeat and "dot matches
    // newline". PCRE2 accepts them all, with other meanings.
    const bool foreign = in_class ? element == "[" || rest.starts_with("&&")
                                  : rest.starts_with("}+") || rest.starts_with("(?m");
    if (foreign || !is_portable(element)) {
      throw InputError("pattern {} uses unsupported syntax at {}", excerpt(source), excerpt(rest));
    }
    if (element == "\\s") {
      translated += in_class ? space : "[" + space + "]";
    } else if (element == "\\S") {
      translated += in_class ? R"(\x{180E}\S)" : "[^" + space + "]";
    } else {
      translated += element;
    }
    in_class = element == "[" || (in_class && element != "]");
    rest.remove_prefix(element.size());
  }
  return translated;
}

}  // namespace

Pattern Pattern::literal(std::string_view text) { return {text, text, PCRE2_LITERAL}; }

Pattern Pattern::regex(std::string_view source) {
  return {source, translate(source), PCRE2_UCP | PCRE2_MULTILINE};
}

Pattern::Pattern(std::string_view source, std::string_view translated, uint32_t options)
    : source_(source) {
  int error = 0;
  PCRE2_SIZE offset = 0;
  code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(translated.data()), translated.size(),
                            options | PCRE2_UTF, &error, &offset, nullptr),
              pcre2_code_free);
  if (!code_) fail(source, error);
  jit_ = pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE) == 0;
}

std::optional<Pattern::Match> Pattern::find(std::string_view text, size_t from) const {
  thread_local const Matcher matcher;
  const auto match = jit_ ? pcre2_jit_match : pcre2_match;
  const int result = match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(),
                           from, PCRE2_NO_UTF_CHECK, matcher.data, matcher.context);
  if (result == PCRE2_ERROR_NOMATCH) return std::nullopt;
  if (result < 0) fail(source_, result);
  return Match{matcher.offsets[0], matcher.offsets[1]};
}

std::string Pattern::replace(std::string_view text, std::string_view replacement) const {
  std::string result;
  result.reserve(text.size());
  partition(text, [&](std::string_view part, bool found) { result += found ? replacement : part; });
  return result;
}

}  // namespace endprompt::tokenization
