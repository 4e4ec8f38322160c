#include "shardd/checkpoint/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <limits>
#include <memory>

#include "shardd/base/error.h"
#include "shardd/base/host.h"
#include "shardd/base/timeline.h"

namespace shardd {
namespace {

using CurlNumber = long;  // NOLINT(google-runtime-int): libcurl's options take exactly this.

constexpr CurlNumber kConnectSeconds = 15;
constexpr CurlNumber kBufferBytes = 524'288;

CurlNumber StatusOf(CURL* curl) {
  CurlNumber status = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  return status;
}

// Takes the wanted part of a body from libcurl, through which no exception may pass.
class Transfer {
 public:
  Transfer(CURL* curl, const HttpRequest& request,
           const std::function<void(std::string_view)>& receive)
      : curl_(curl), request_(request), receive_(receive) {
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, &OnHeader);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, this);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, &OnBody);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, this);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, &OnTick);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, this);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, CurlNumber{0});
  }

  void Run() {
    std::array<char, CURL_ERROR_SIZE> reason{};
    curl_easy_setopt(curl_, CURLOPT_ERRORBUFFER, reason.data());
    const CURLcode outcome = curl_easy_perform(curl_);
    // The handle outlives this.
    curl_easy_setopt(curl_, CURLOPT_ERRORBUFFER, nullptr);
    curl_easy_setopt(curl_, CURLOPT_HEADERFUNCTION, nullptr);
    curl_easy_setopt(curl_, CURLOPT_HEADERDATA, nullptr);
    curl_easy_setopt(curl_, CURLOPT_NOPROGRESS, CurlNumber{1});
    if (failure_) std::rethrow_exception(failure_);
    if (outcome != CURLE_OK && !hung_up_ && wanted_ > 0) {
      FailBecause(reason.front() != '\0' ? reason.data() : curl_easy_strerror(outcome));
    }
  }

 private:
  static size_t OnHeader(char* /*data*/, size_t /*one*/, size_t size, Transfer* self) {
    self->last_heard_ = Clock::now();
    return size;
  }

  static size_t OnBody(char* data, size_t /*one*/, size_t size, Transfer* self) {
    const bool survived = self->Survives([&] { self->Take({data, size}); });
    self->last_heard_ = Clock::now();
    return survived && !self->hung_up_ ? size : CURL_WRITEFUNC_ERROR;
  }

  // libcurl's own test for a stall averages over several seconds, and so notices it late.
  static int OnTick(Transfer* self, curl_off_t /*total*/, curl_off_t /*done*/,
                    curl_off_t /*upload_total*/, curl_off_t /*upload_done*/) {
    const bool survived = self->Survives([&] {
      if (Clock::now() - self->last_heard_ > self->request_.patience) {
        self->FailBecause(std::format("nothing came for {}", self->request_.patience));
      }
      self->request_.heartbeat();
    });
    return survived ? 0 : 1;
  }

  bool Survives(const auto& work) {
    try {
      if (!failure_) work();
    } catch (...) {
      failure_ = std::current_exception();
    }
    return !failure_;
  }

  // Hangs up on an error page, and on bytes past the wanted part.
  void Take(std::string_view piece) {
    if (StatusOf(curl_) / 100 != 2) {
      hung_up_ = true;
      return;
    }
    if (!to_skip_) to_skip_ = request_.offset - FirstByte();
    const size_t skipped = std::min<uint64_t>(*to_skip_, piece.size());
    piece.remove_prefix(skipped);
    *to_skip_ -= skipped;
    const std::string_view taken = piece.substr(0, wanted_);
    wanted_ -= taken.size();
    hung_up_ = taken.size() < piece.size();
    if (!taken.empty()) receive_(taken);
  }

  // Where in the whole the server's answer starts.
  uint64_t FirstByte() const {
    if (StatusOf(curl_) != 206) return 0;
    curl_header* range = nullptr;
    if (curl_easy_header(curl_, "content-range", 0, CURLH_HEADER, -1, &range) != CURLHE_OK ||
        !std::string_view(range->value).starts_with(std::format("bytes {}-", request_.offset))) {
      FailBecause("the server sent another range than the one asked for");
    }
    return request_.offset;
  }

  [[noreturn]] void FailBecause(std::string_view reason) const {
    Fail(ErrorCode::kUnavailable, "cannot fetch {}: {}", request_.url, reason);
  }

  CURL* curl_;
  const HttpRequest& request_;
  const std::function<void(std::string_view)>& receive_;
  std::optional<uint64_t> to_skip_;
  uint64_t wanted_ = request_.length.value_or(std::numeric_limits<uint64_t>::max());
  bool hung_up_ = false;
  Clock::time_point last_heard_ = Clock::now();
  std::exception_ptr failure_;
};

// One handle for each thread, so that its connections are used again.
CURL* FreshHandle() {
  thread_local std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle(curl_easy_init(),
                                                                          curl_easy_cleanup);
  CURL* curl = handle.get();
  curl_easy_reset(curl);
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "shardd");
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, CurlNumber{1});
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, CurlNumber{1});
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, kBufferBytes);
  // The library, unlike the curl command and Python, does not look at these itself.
  for (const char* variable : {"CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"}) {
    if (const auto file = Environment(variable))
      curl_easy_setopt(curl, CURLOPT_CAINFO, file->c_str());
  }
  return curl;
}

HttpResponse ResponseOf(CURL* curl) {
  CurlNumber redirects = 0;
  curl_off_t retry_after = 0;
  curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &retry_after);
  curl_easy_getinfo(curl, CURLINFO_REDIRECT_COUNT, &redirects);
  HttpResponse response{.status = StatusOf(curl),
                        .redirected = redirects > 0,
                        .retry_after = std::chrono::seconds(retry_after)};
  for (int hop = 0; hop <= redirects; ++hop) {
    for (curl_header* header = nullptr;
         (header = curl_easy_nextheader(curl, CURLH_HEADER, hop, header)) != nullptr;) {
      std::string name = header->name;
      for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
      response.headers[name] = header->value;
    }
  }
  return response;
}

}  // namespace

std::string HttpResponse::Header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

HttpResponse SendHttp(const HttpRequest& request,
                      const std::function<void(std::string_view)>& receive) {
  CURL* curl = FreshHandle();
  curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl, CURLOPT_NOBODY, CurlNumber{request.head_only});
  if (!request.bearer_token.empty()) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, request.bearer_token.c_str());
  }
  if (request.offset > 0 || request.length) {
    std::string range = std::format("{}-", request.offset);
    if (request.length) range += std::to_string(request.offset + *request.length - 1);
    curl_easy_setopt(curl, CURLOPT_RANGE, range.c_str());
  }
  Transfer(curl, request, receive).Run();
  return ResponseOf(curl);
}

std::string EscapeForUrl(std::string_view text) {
  const std::unique_ptr<char, decltype(&curl_free)> escaped(
      curl_easy_escape(nullptr, text.begin(), static_cast<int>(text.size())), curl_free);
  return escaped.get();
}

}  // namespace shardd
