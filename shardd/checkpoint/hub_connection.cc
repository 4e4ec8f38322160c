#include "shardd/checkpoint/hub_connection.h"

#include <strings.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <thread>

#include "shardd/base/error.h"
#include "shardd/base/host.h"
#include "shardd/base/log.h"
#include "shardd/base/timeline.h"
#include "shardd/checkpoint/hub_file.h"

namespace shardd {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

// Without a byte of progress.
constexpr int kMostTries = 5;
constexpr seconds kBriefPatience{5};
// The Hub counts requests in windows of this length.
constexpr seconds kLongestPause{300};

seconds AtMost(uint64_t count, seconds most) {
  return seconds(std::min<uint64_t>(count, most.count()));
}

seconds Patience(seconds usual) {
  const uint64_t given =
      ParseCount(Environment("HF_HUB_DOWNLOAD_TIMEOUT").value_or("")).value_or(0);
  return given > 0 ? AtMost(given, std::chrono::days(1)) : usual;
}

seconds PauseAskedFor(const HttpResponse& response) {
  // Such as `"resolvers";r=0;t=55`. Every answer has it, whether or not the limit is reached.
  const std::string limit = response.Header("ratelimit");
  if (const size_t at = limit.find(";t="); response.status == 429 && at != std::string::npos) {
    if (const auto count = ParseCount(limit.substr(at + 3))) return AtMost(*count, kLongestPause);
  }
  return std::min(response.retry_after, kLongestPause);
}

// As long as the server asks for, and at least twice as long each time.
void Pause(int tries, const HttpResponse& response, const std::function<void()>& heartbeat) {
  const seconds asked = PauseAskedFor(response);
  if (asked > seconds(0)) LogInfo(std::format("the Hub is busy, and asks to wait for {}", asked));
  const auto end = Clock::now() + std::max<milliseconds>(asked, milliseconds(125 << tries));
  while (Clock::now() < end) {
    heartbeat();
    std::this_thread::sleep_until(std::min(end, Clock::now() + milliseconds(100)));
  }
}

}  // namespace

bool IsHubOffline() {
  const std::string value = Environment("HF_HUB_OFFLINE").value_or("0");
  return std::ranges::any_of(std::array{"1", "true", "on", "yes"},
                             [&](const char* yes) { return strcasecmp(value.c_str(), yes) == 0; });
}

std::optional<uint64_t> ParseCount(std::string_view text) {
  uint64_t count = 0;
  if (std::from_chars(text.begin(), text.end(), count).ec != std::errc()) return std::nullopt;
  return count;
}

HubConnection::HubConnection(std::string id, std::string token)
    : endpoint_(Environment("HF_ENDPOINT").value_or("https://huggingface.co")),
      id_(std::move(id)),
      token_(std::move(token)) {
  CheckHubId(id_);
  if (IsHubOffline()) Fail(ErrorCode::kUnavailable, "cannot fetch {}: HF_HUB_OFFLINE is set", id_);
  if (!std::ranges::all_of(token_, [](char c) { return c > ' '; })) {
    Fail(ErrorCode::kInvalid, "the Hub token holds a space or a control character");
  }
  if (endpoint_.ends_with('/')) endpoint_.pop_back();
}

HttpResponse HubConnection::Send(HttpRequest request, const BodyListener& listener) const {
  request.patience = Patience(request.patience);
  return Try(std::move(request), kMostTries, listener);
}

HttpResponse HubConnection::SendOnce(HttpRequest request, const BodyListener& listener) const {
  request.patience = std::min(Patience(kBriefPatience), kBriefPatience);
  return Try(std::move(request), 1, listener);
}

HttpResponse HubConnection::Try(HttpRequest request, int most_tries,
                                const BodyListener& listener) const {
  request.url = endpoint_ + request.url;
  request.bearer_token = token_;
  // Stays set if one of the caller's functions throws. That is never a reason to try again.
  bool in_caller = false;
  request.heartbeat = [&in_caller, heartbeat = request.heartbeat] {
    in_caller = true;
    heartbeat();
    in_caller = false;
  };
  for (int tries = 1;; ++tries) {
    uint64_t received = 0;
    HttpResponse response;
    try {
      response = SendHttp(request, [&](std::string_view piece) {
        in_caller = true;
        listener(request.offset + received, piece);
        in_caller = false;
        received += piece.size();
      });
      if (!response.ok()) FailFor(request, response);
      if (request.length.value_or(received) == received) return response;
      Fail(ErrorCode::kUnavailable, "{} ended early", request.url);
    } catch (const Error& error) {
      if (request.length && received > 0) tries = 0;
      if (in_caller || error.code() != ErrorCode::kUnavailable || tries == most_tries) throw;
    }
    if (request.length) {
      request.offset += received;
      *request.length -= received;
    }
    Pause(tries, response, request.heartbeat);
  }
}

void HubConnection::FailFor(const HttpRequest& request, const HttpResponse& response) const {
  const int64_t status = response.status;
  const std::string reason = response.Header("x-error-code");
  if (reason == "RevisionNotFound") Fail(ErrorCode::kNotFound, "{} has no such revision", id_);
  if (reason == "GatedRepo") {
    Fail(ErrorCode::kDenied, "{} is gated: accept its terms on the Hub, and set HF_TOKEN", id_);
  }
  if (status == 429) {
    Fail(ErrorCode::kUnavailable, "the Hub limits requests for {} (HTTP 429): try later{}", id_,
         token_.empty() ? ", or set HF_TOKEN" : "");
  }
  // A content network refuses a signed URL that has expired. The Hub signs a new one each time.
  const bool expired =
      response.redirected && reason.empty() && (status == 400 || status == 403 || status == 410);
  if (expired || status == 408 || status >= 500) {
    Fail(ErrorCode::kUnavailable, "cannot fetch {}: HTTP {}", request.url, status);
  }
  Fail(ErrorCode::kNotFound,
       "the Hub does not serve {} (HTTP {} for {}): check the name, and set HF_TOKEN if it is "
       "private",
       id_, status, request.url);
}

}  // namespace shardd
