#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "shardd/checkpoint/http.h"

namespace shardd {

// Whether HF_HUB_OFFLINE forbids requests.
bool IsHubOffline();

// The number that `text` starts with.
std::optional<uint64_t> ParseCount(std::string_view text);

// Hears a body in order: where a piece starts in the whole, and the piece.
using BodyListener = std::function<void(uint64_t offset, std::string_view piece)>;

// Requests about one model, to the Hub or to the mirror that HF_ENDPOINT names. Thread-safe.
class HubConnection {
 public:
  // An empty token asks anonymously.
  HubConnection(std::string id, std::string token);

  // The request's URL is a path on the Hub. After a passing failure it is sent again: a range goes
  // on where it stopped, and anything else starts over. Any other failure is thrown.
  HttpResponse Send(HttpRequest request, const BodyListener& listener) const;
  // Tries once and briefly, for a caller that can do without an answer.
  HttpResponse SendOnce(HttpRequest request, const BodyListener& listener) const;

 private:
  HttpResponse Try(HttpRequest request, int most_tries, const BodyListener& listener) const;
  [[noreturn]] void FailFor(const HttpRequest& request, const HttpResponse& response) const;

  std::string endpoint_;
  std::string id_;
  std::string token_;
};

}  // namespace shardd
