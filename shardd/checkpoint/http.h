// Just enough HTTP to fetch files, over libcurl.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace shardd {

struct HttpRequest {
  std::string url;
  // Sent to the URL's own scheme, host and port, and to no other that it redirects to.
  std::string bearer_token;
  bool head_only = false;
  // The part of the body that is wanted. It is cut out here if the server sends everything.
  uint64_t offset = 0;
  std::optional<uint64_t> length;
  // How long the server may stay silent.
  std::chrono::seconds patience{60};
  // Called about once a second at least, even in silence. It stops the request by throwing.
  std::function<void()> heartbeat = [] {};
};

struct HttpResponse {
  bool ok() const { return status / 100 == 2; }
  // Takes a name in lower case. Empty if no response along the redirects had that header.
  std::string Header(const std::string& name) const;

  int64_t status = 0;
  bool redirected = false;
  std::chrono::seconds retry_after{0};
  std::map<std::string, std::string> headers;
};

// Follows redirects, and gives the body of a successful response to `receive` piece by piece.
// Fails with kUnavailable if the connection cannot be made, breaks or stalls.
HttpResponse SendHttp(const HttpRequest& request,
                      const std::function<void(std::string_view)>& receive);

std::string EscapeForUrl(std::string_view text);

}  // namespace shardd
