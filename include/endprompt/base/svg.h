#pragma once

#include <format>
#include <string>
#include <string_view>

namespace endprompt {

/// A drawing of boxes and labels. Labels are not escaped: they are ours, and never a user's text.
class Svg {
 public:
  Svg(double width, double height)
      : body_(std::format(
            R"(<svg xmlns="http://www.w3.org/2000/svg" width="{:g}" height="{:g}" )"
            R"(font-family="sans-serif" font-size="13" text-anchor="middle" shape-rendering="crispEdges">)"
            "\n",
            width, height)) {
    box(0, 0, width, height, "white");
  }

  void box(double x, double y, double width, double height, std::string_view fill) {
    body_ += std::format(R"(<rect x="{:g}" y="{:g}" width="{:g}" height="{:g}" fill="{}"/>)"
                         "\n",
                         x, y, width, height, fill);
  }

  /// Centred on the point.
  void label(double x, double y, std::string_view text, std::string_view fill = "#222") {
    body_ += std::format(R"(<text x="{:g}" y="{:g}" fill="{}">{}</text>)"
                         "\n",
                         x, y + 5, fill, text);
  }

  std::string text() const { return body_ + "</svg>\n"; }

 private:
  std::string body_;
};

}  // namespace endprompt
