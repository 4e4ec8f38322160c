#include "shardd/checkpoint/hub_file.h"

#include <openssl/evp.h>

#include <algorithm>
#include <ranges>

#include "shardd/base/digest.h"
#include "shardd/base/error.h"
#include "shardd/format/names.h"

namespace shardd {
namespace {

constexpr size_t kLongestName = 255;

bool IsHex(std::string_view text) {
  return text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

void Check(bool succeeded) {
  if (!succeeded) Fail(ErrorCode::kInternal, "OpenSSL could not hash a download");
}

}  // namespace

bool IsSha1(std::string_view text) { return text.size() == 40 && IsHex(text); }
bool IsSha256(std::string_view text) { return text.size() == 64 && IsHex(text); }

bool IsTopFileName(std::string_view name) {
  return !name.empty() && name.size() <= kLongestName && !name.starts_with('.') &&
         std::ranges::none_of(name, [](unsigned char c) { return c == '/' || c < ' '; });
}

void CheckHubId(std::string_view id) {
  if (!IsHubId(id)) Fail(ErrorCode::kUsage, "{:?} is not a Hub id such as Qwen/Qwen3-8B", id);
}

void CheckRevision(std::string_view revision) {
  // Git, too, lets no part of a ref start with a dot.
  for (const auto part : std::views::split(revision, '/')) {
    if (!IsTopFileName(std::string_view(part))) {
      Fail(ErrorCode::kUsage, "revision {:?} cannot be a branch, a tag or a commit", revision);
    }
  }
}

HubFileCheck::HubFileCheck(const HubFile& file)
    : expected_(file.hash), context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  const bool is_git_blob = IsSha1(expected_);
  Check(context_ != nullptr &&
        EVP_DigestInit_ex(context_.get(), is_git_blob ? EVP_sha1() : EVP_sha256(), nullptr) == 1);
  if (is_git_blob) Add(std::format("blob {}{}", file.size, '\0'));
}

void HubFileCheck::Add(std::string_view piece) {
  Check(EVP_DigestUpdate(context_.get(), piece.data(), piece.size()) == 1);
}

bool HubFileCheck::Passes() {
  Digest digest;  // A SHA-1 fills only its start.
  Check(EVP_DigestFinal_ex(context_.get(), digest.value.data(), nullptr) == 1);
  return digest.Hex().starts_with(expected_);
}

void HubFileCheck::FailFor(std::string_view name, std::string_view origin) const {
  Fail(ErrorCode::kCorrupt, "{} of {} does not match the Hub's {}: try again", name, origin,
       IsSha1(expected_) ? "SHA-1" : "SHA-256");
}

}  // namespace shardd
