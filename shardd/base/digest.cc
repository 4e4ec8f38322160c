#include "shardd/base/digest.h"

#include <openssl/evp.h>
#include <sys/random.h>

#include <algorithm>
#include <charconv>

#include "shardd/base/error.h"

namespace shardd {
namespace {

void Check(bool succeeded) {
  if (!succeeded) Fail(ErrorCode::kInternal, "OpenSSL could not compute a SHA-256");
}

}  // namespace

Digest Digest::Of(std::string_view content) {
  Hasher hasher;
  hasher.Add(content);
  return hasher.Finish();
}

Digest Digest::FromBytes(std::string_view bytes) {
  Digest digest;
  if (bytes.size() != digest.value.size()) {
    Fail(ErrorCode::kInvalid, "a SHA-256 has 32 bytes, not {}", bytes.size());
  }
  std::ranges::copy(bytes, digest.value.begin());
  return digest;
}

Digest Digest::FromHex(std::string_view hex) {
  Digest digest;
  bool valid = hex.size() == 2 * digest.value.size();
  for (size_t i = 0; valid && i < digest.value.size(); ++i) {
    const std::string_view pair = hex.substr(2 * i, 2);
    valid = std::from_chars(pair.begin(), pair.end(), digest.value[i], 16).ptr == pair.end();
  }
  if (!valid) Fail(ErrorCode::kInvalid, "{:?} is not a SHA-256", hex.substr(0, 80));
  return digest;
}

std::string Digest::Hex() const {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string hex;
  for (const uint8_t byte : value) hex += {kDigits[byte / 16], kDigits[byte % 16]};
  return hex;
}

Hasher::Hasher() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  Check(context_ != nullptr && EVP_DigestInit_ex(context_.get(), EVP_sha256(), nullptr) == 1);
}

void Hasher::Add(std::span<const std::byte> piece) {
  Check(EVP_DigestUpdate(context_.get(), piece.data(), piece.size()) == 1);
}

Digest Hasher::Finish() {
  Digest digest;
  Check(EVP_DigestFinal_ex(context_.get(), digest.value.data(), nullptr) == 1);
  return digest;
}

std::string RandomName() {
  Digest random;
  if (getrandom(random.value.data(), random.value.size(), 0) < 0) FailSystem("get", "random bytes");
  return random.Hex().substr(0, 32);
}

}  // namespace shardd
