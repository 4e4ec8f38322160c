#include "shardd/checkpoint/hub.h"

#include <algorithm>
#include <charconv>
#include <thread>

#include "shardd/base/digest.h"
#include "shardd/base/error.h"
#include "shardd/base/host.h"
#include "shardd/base/json.h"
#include "shardd/base/parallel.h"
#include "shardd/base/size.h"
#include "shardd/checkpoint/checkpoint.h"
#include "shardd/format/names.h"

namespace shardd {
namespace {

constexpr int kMostTries = 5;
constexpr size_t kParallelDownloads = 4;

std::optional<uint64_t> ParseCount(std::string_view text) {
  uint64_t count = 0;
  if (std::from_chars(text.begin(), text.end(), count).ec != std::errc()) return std::nullopt;
  return count;
}

bool IsOffline() {
  const std::string value = Environment("HF_HUB_OFFLINE").value_or("0");
  return std::ranges::contains(std::array{"1", "true", "True", "TRUE", "on", "ON", "yes", "YES"},
                               value);
}

// As long as the server asks for, within reason, or else twice as long each time.
std::chrono::milliseconds PauseAfter(int tries, const HttpResponse& response) {
  constexpr uint64_t kLongestSeconds = 300;
  std::optional<uint64_t> seconds = ParseCount(response.Header("retry-after"));
  const std::string limit = response.Header("ratelimit");
  if (const size_t at = limit.find(";t="); response.status == 429 && at != std::string::npos) {
    seconds = ParseCount(limit.substr(at + 3));
  }
  if (seconds) return std::chrono::seconds(std::min(*seconds, kLongestSeconds));
  return std::chrono::milliseconds(125 << tries);
}

}  // namespace

HubRepository::HubRepository(std::string id, const std::string& revision, std::string token)
    : endpoint_(Environment("HF_ENDPOINT").value_or("https://huggingface.co")),
      id_(std::move(id)),
      token_(std::move(token)) {
  if (!IsHubId(id_)) Fail(ErrorCode::kUsage, "{:?} is not a Hub id such as Qwen/Qwen3-8B", id_);
  if (IsOffline()) Fail(ErrorCode::kUnavailable, "cannot fetch {}: HF_HUB_OFFLINE is set", id_);
  if (!std::ranges::all_of(token_, [](char c) { return c > ' '; })) {
    Fail(ErrorCode::kInvalid, "the Hub token holds a space or a control character");
  }
  if (endpoint_.ends_with('/')) endpoint_.pop_back();

  std::string body;
  Send({.url = std::format("{}/api/models/{}/revision/{}", endpoint_, id_,
                           EscapeForUrl(revision.empty() ? "main" : revision))},
       [&](std::string_view piece) { body += piece; });
  const Json info = ParseJsonObject(body, "the Hub's description of " + id_);
  try {
    commit_ = info.at("sha");
    for (const Json& sibling : info.at("siblings")) names_.push_back(sibling.at("rfilename"));
  } catch (const Json::exception&) {
    Fail(ErrorCode::kInvalid, "the Hub's description of {} lacks its commit or its files", id_);
  }
  std::erase_if(names_,
                [](const auto& name) { return name.contains('/') || name.starts_with('.'); });
  std::ranges::sort(names_);
}

std::string HubRepository::Read(const std::string& name, uint64_t offset, size_t length) const {
  std::string bytes;
  if (length == 0) return bytes;
  Send({.url = UrlOf(name), .offset = offset, .length = length},
       [&](std::string_view piece) { bytes += piece; });
  return bytes;
}

void HubRepository::Download(FileSystem& file_system, const Path& folder,
                             const ProgressListener& listener) const {
  const std::vector<std::string> names = CheckpointFiles(*this);
  std::vector<RemoteFile> files(names.size());
  ForEachInParallel(names.size(), kParallelDownloads,
                    [&](size_t i) { files[i] = Describe(names[i]); });

  uint64_t total = 0;
  for (const RemoteFile& file : files) total += file.size;
  if (const uint64_t room = space(folder).available; room < total) {
    Fail(ErrorCode::kExhausted, "{} needs {}, and {} has {} free", id_, FormatSize(total),
         folder.native(), FormatSize(room));
  }

  ProgressCounter progress("downloading", total, listener);
  ForEachInParallel(names.size(), kParallelDownloads, [&](size_t i) {
    File file = file_system.Create(folder / names[i]);
    Hasher hasher;
    uint64_t written = 0;
    if (files[i].size > 0) {
      Send({.url = UrlOf(names[i]), .length = files[i].size}, [&](std::string_view piece) {
        file_system.Write(file, written, std::as_bytes(std::span(piece)));
        hasher.Add(piece);
        written += piece.size();
        progress.Add(piece.size());
      });
    }
    file_system.Sync(file);
    file.Close();
    if (!files[i].sha256.empty() && hasher.Finish().Hex() != files[i].sha256) {
      Fail(ErrorCode::kCorrupt, "{} of {} does not match the Hub's SHA-256: try again", names[i],
           id_);
    }
  });
}

HubRepository::RemoteFile HubRepository::Describe(const std::string& name) const {
  constexpr size_t kSha256Digits = 64;
  const HttpResponse response = Send({.url = UrlOf(name), .head_only = true}, [](auto) {});
  // A content network's own ETag can look like a SHA-256 without being one.
  const bool redirected = !response.Header("location").empty();
  std::string tag = response.Header("x-linked-etag");
  if (tag.empty() && !redirected) tag = response.Header("etag");
  std::erase(tag, '"');
  std::optional<uint64_t> size = ParseCount(response.Header("x-linked-size"));
  if (!size) size = ParseCount(response.Header("content-length"));
  if (!size) Fail(ErrorCode::kInvalid, "the Hub gives no size for {} of {}", name, id_);
  return {.size = *size, .sha256 = tag.size() == kSha256Digits ? tag : ""};
}

std::string HubRepository::UrlOf(const std::string& name) const {
  return std::format("{}/{}/resolve/{}/{}", endpoint_, id_, EscapeForUrl(commit_),
                     EscapeForUrl(name));
}

HttpResponse HubRepository::Send(HttpRequest request,
                                 const std::function<void(std::string_view)>& receive) const {
  request.bearer_token = token_;
  for (int tries = 1;; ++tries) {
    uint64_t received = 0;
    bool receiver_failed = false;
    HttpResponse response;
    try {
      response = SendHttp(request, [&](std::string_view piece) {
        receiver_failed = true;
        receive(piece);
        receiver_failed = false;
        received += piece.size();
      });
      if (!response.ok()) FailFor(request, response);
      if (request.length.value_or(received) == received) return response;
      Fail(ErrorCode::kUnavailable, "{} ended early", request.url);
    } catch (const Error& error) {
      if (received > 0) tries = 0;
      if (receiver_failed || error.code() != ErrorCode::kUnavailable || tries == kMostTries) throw;
    }
    request.offset += received;
    if (request.length) *request.length -= received;
    std::this_thread::sleep_for(PauseAfter(tries, response));
  }
}

void HubRepository::FailFor(const HttpRequest& request, const HttpResponse& response) const {
  const std::string reason = response.Header("x-error-code");
  if (reason == "RevisionNotFound") Fail(ErrorCode::kNotFound, "{} has no such revision", id_);
  if (reason == "GatedRepo") {
    Fail(ErrorCode::kDenied, "{} is gated: accept its terms on the Hub, and set HF_TOKEN", id_);
  }
  const bool passing = response.status == 429 || response.status >= 500;
  if (!passing && commit_.empty()) {
    Fail(ErrorCode::kNotFound,
         "the Hub does not serve {} (HTTP {}): check the name, and set HF_TOKEN if it is private",
         id_, response.status);
  }
  Fail(passing ? ErrorCode::kUnavailable : ErrorCode::kDenied, "cannot fetch {}: HTTP {}",
       request.url, response.status);
}

}  // namespace shardd
