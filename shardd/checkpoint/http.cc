#include "shardd/checkpoint/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <limits>
#include <memory>

#include "shardd/base/error.h"
#include "shardd/base/host.h"

namespace shardd {
namespace {

using CurlNumber = long;  // NOLINT(google-runtime-int): libcurl's options take exactly this.

constexpr CurlNumber kStallSeconds = 120;
constexpr CurlNumber kBufferBytes = 524'288;

// Takes the wanted part of a body from libcurl, through which no exception may pass.
struct BodySink {
  static size_t Write(char* data, size_t /*one*/, size_t size, BodySink* sink) {
    try {
      return sink->Take({data, size}) ? size : CURL_WRITEFUNC_ERROR;
    } catch (...) {
      sink->failure = std::current_exception();
      return CURL_WRITEFUNC_ERROR;
    }
  }

  // Returns false to hang up on bytes past the wanted part.
  bool Take(std::string_view piece) {
    CurlNumber status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    if (status / 100 != 2) return true;
    if (status != 206) {
      const size_t skipped = std::min<uint64_t>(to_skip, piece.size());
      piece.remove_prefix(skipped);
      to_skip -= skipped;
    }
    const std::string_view taken = piece.substr(0, wanted);
    wanted -= taken.size();
    receive(taken);
    return taken.size() == piece.size();
  }

  CURL* curl;
  const std::function<void(std::string_view)>& receive;
  uint64_t to_skip;
  uint64_t wanted;
  std::exception_ptr failure;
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
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CurlNumber{30});
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, CurlNumber{1});
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, kStallSeconds);
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, kBufferBytes);
  // The library, unlike the curl command and Python, does not look at these itself.
  for (const char* variable : {"CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"}) {
    if (const auto file = Environment(variable))
      curl_easy_setopt(curl, CURLOPT_CAINFO, file->c_str());
  }
  return curl;
}

HttpResponse ResponseOf(CURL* curl) {
  CurlNumber status = 0;
  CurlNumber redirects = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  curl_easy_getinfo(curl, CURLINFO_REDIRECT_COUNT, &redirects);
  HttpResponse response{.status = status};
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
  BodySink sink{.curl = curl,
                .receive = receive,
                .to_skip = request.offset,
                .wanted = request.length.value_or(std::numeric_limits<uint64_t>::max())};
  std::array<char, CURL_ERROR_SIZE> reason{};
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, reason.data());
  curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl, CURLOPT_NOBODY, CurlNumber{request.head_only});
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, &BodySink::Write);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &sink);
  if (!request.bearer_token.empty()) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, request.bearer_token.c_str());
  }
  if (request.offset > 0 || request.length) {
    std::string range = std::format("{}-", request.offset);
    if (request.length) range += std::to_string(request.offset + *request.length - 1);
    curl_easy_setopt(curl, CURLOPT_RANGE, range.c_str());
  }

  const CURLcode outcome = curl_easy_perform(curl);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, nullptr);
  if (sink.failure) std::rethrow_exception(sink.failure);
  if (outcome != CURLE_OK && sink.wanted > 0) {
    Fail(ErrorCode::kUnavailable, "cannot fetch {}: {}", request.url,
         reason.front() != '\0' ? reason.data() : curl_easy_strerror(outcome));
  }
  return ResponseOf(curl);
}

std::string EscapeForUrl(std::string_view text) {
  const std::unique_ptr<char, decltype(&curl_free)> escaped(
      curl_easy_escape(nullptr, text.begin(), static_cast<int>(text.size())), curl_free);
  return escaped.get();
}

}  // namespace shardd
