// SHA-256, which gives content its name.
#pragma once

#include <array>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace shardd {

struct Digest {
  static Digest Of(std::string_view content);
  // Both fail unless given exactly one digest.
  static Digest FromBytes(std::string_view bytes);
  static Digest FromHex(std::string_view hex);

  std::string Bytes() const { return {value.begin(), value.end()}; }
  std::string Hex() const;

  auto operator<=>(const Digest&) const = default;

  std::array<uint8_t, 32> value{};
};

// The digest of content that arrives in pieces.
class Hasher {
 public:
  Hasher();

  void Add(std::span<const std::byte> piece);
  void Add(std::string_view piece) { Add(std::as_bytes(std::span(piece))); }
  Digest Finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

// A name that no other process on any host will pick.
std::string RandomName();

}  // namespace shardd
