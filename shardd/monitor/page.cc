#include "shardd/monitor/page.h"

#include <span>

namespace shardd {
namespace {

// NOLINTBEGIN(modernize-avoid-c-arrays): only these take their length from #embed.
constexpr unsigned char kHtml[] = {
#embed "page/index.html"
};
constexpr unsigned char kStyle[] = {
#embed "page/style.css"
};
constexpr unsigned char kIcon[] = {
#embed "page/icon.svg"
};
constexpr unsigned char kStatusScript[] = {
#embed "page/status.js"
};
constexpr unsigned char kModelsScript[] = {
#embed "page/models.js"
};
constexpr unsigned char kViewScript[] = {
#embed "page/view.js"
};
// NOLINTEND(modernize-avoid-c-arrays)

HttpServer::Resource TextFile(const std::string& type, std::span<const unsigned char> bytes) {
  return {type + "; charset=utf-8", [bytes] { return std::string(bytes.begin(), bytes.end()); }};
}

}  // namespace

HttpServer::Resources PageFiles() {
  return {{"/", TextFile("text/html", kHtml)},
          {"/style.css", TextFile("text/css", kStyle)},
          {"/icon.svg", TextFile("image/svg+xml", kIcon)},
          {"/status.js", TextFile("text/javascript", kStatusScript)},
          {"/models.js", TextFile("text/javascript", kModelsScript)},
          {"/view.js", TextFile("text/javascript", kViewScript)}};
}

}  // namespace shardd
