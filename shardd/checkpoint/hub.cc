#include "shardd/checkpoint/hub.h"

#include <algorithm>
#include <set>

#include "shardd/base/error.h"
#include "shardd/base/json.h"
#include "shardd/base/size.h"

namespace shardd {
namespace {

// A hundred thousand files take about half of it.
constexpr uint64_t kLargestDescription = 64 * kMiB;
// Far above any real file, and low enough for sums of sizes not to overflow.
constexpr uint64_t kLargestFile = 16 * 1024 * kGiB;

std::optional<HubFile> ListedFile(const Json& sibling) {
  const Json size = sibling.value("size", Json());
  const Json lfs = sibling.value("lfs", Json());
  // The git blob of a large file is only a pointer to it.
  const Json hash = lfs.is_object() ? lfs.value("sha256", Json()) : sibling.value("blobId", Json());
  if (!size.is_number_unsigned() || size > kLargestFile || !hash.is_string()) return std::nullopt;
  const HubFile file{.size = size, .hash = hash};
  return IsSha1(file.hash) || IsSha256(file.hash) ? std::optional(file) : std::nullopt;
}

std::string HashIn(const HttpResponse& response) {
  std::string tag = response.Header("x-linked-etag");
  // A content network's own ETag can look like a SHA-256 without being one.
  if (tag.empty() && !response.redirected) tag = response.Header("etag");
  if (tag.starts_with("W/")) tag.erase(0, 2);
  std::erase(tag, '"');
  return IsSha1(tag) || IsSha256(tag) ? tag : "";
}

// `gated` is false, "auto" or "manual".
bool IsSet(const Json& info, const char* key) {
  const Json value = info.value(key, Json());
  return !value.is_null() && value != false;
}

}  // namespace

HubRepository::HubRepository(std::string id, const std::string& revision, std::string token,
                             Effort effort)
    : id_(std::move(id)), connection_(id_, std::move(token)) {
  CheckRevision(revision);
  const HttpRequest request{.url = std::format("/api/models/{}/revision/{}?blobs=true", id_,
                                               EscapeForUrl(revision.empty() ? "main" : revision))};
  std::string body;
  const BodyListener collect = [&](uint64_t offset, std::string_view piece) {
    if (offset + piece.size() > kLargestDescription) {
      Fail(ErrorCode::kExhausted, "the Hub's description of {} is over {}", id_,
           FormatSize(kLargestDescription));
    }
    body.resize(offset);
    body += piece;
  };
  if (effort == Effort::kBrief) {
    connection_.SendOnce(request, collect);
  } else {
    connection_.Send(request, collect);
  }
  ReadDescription(body);
}

std::string HubRepository::Read(const std::string& name, uint64_t offset, size_t length) const {
  std::string bytes;
  Stream(name, offset, length, [&](uint64_t, std::string_view piece) { bytes += piece; }, [] {});
  if (const HubFile file = Describe(name); length == file.size) {
    HubFileCheck check(file);
    check.Add(bytes);
    if (!check.Passes()) check.FailFor(name, id_);
  }
  return bytes;
}

HubFile HubRepository::Describe(const std::string& name) const {
  {
    const std::scoped_lock lock(mutex_);
    if (const auto known = files_.find(name); known != files_.end()) return known->second;
  }
  const HttpResponse response =
      connection_.Send({.url = UrlOf(name), .head_only = true}, [](uint64_t, std::string_view) {});
  std::optional<uint64_t> size = ParseCount(response.Header("x-linked-size"));
  if (!size) size = ParseCount(response.Header("content-length"));
  if (!size || *size > kLargestFile) {
    Fail(ErrorCode::kInvalid, "the Hub gives no size up to {} for {} of {}",
         FormatSize(kLargestFile), name, id_);
  }
  const std::scoped_lock lock(mutex_);
  return files_[name] = {.size = *size, .hash = HashIn(response)};
}

void HubRepository::Stream(const std::string& name, uint64_t offset, uint64_t length,
                           const BodyListener& listener,
                           const std::function<void()>& heartbeat) const {
  if (length == 0) return;
  connection_.Send({.url = UrlOf(name), .offset = offset, .length = length, .heartbeat = heartbeat},
                   listener);
}

void HubRepository::ReadDescription(std::string_view text) {
  const Json info = ParseJsonObject(text, "the Hub's description of " + id_);
  std::set<std::string> names;
  try {
    commit_ = info.at("sha");
    for (const Json& sibling : info.at("siblings")) {
      const std::string name = sibling.at("rfilename");
      if (!IsTopFileName(name)) continue;
      names.insert(name);
      if (const auto file = ListedFile(sibling)) files_[name] = *file;
    }
  } catch (const Json::exception&) {
    commit_.clear();
  }
  if (!IsSha1(commit_)) {
    Fail(ErrorCode::kInvalid, "the Hub's description of {} lacks its commit or its files", id_);
  }
  names_.assign(names.begin(), names.end());
  is_restricted_ = IsSet(info, "gated") || IsSet(info, "private");
}

std::string HubRepository::UrlOf(const std::string& name) const {
  return std::format("/{}/resolve/{}/{}", id_, commit_, EscapeForUrl(name));
}

}  // namespace shardd
