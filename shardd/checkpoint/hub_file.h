// What the Hub publishes about a file, and how it names things.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace shardd {

// Both in lower-case hexadecimal. A commit is a SHA-1.
bool IsSha1(std::string_view text);
bool IsSha256(std::string_view text);

// Whether a name from a listing is at the top of its repository, and safe to join to a folder.
bool IsTopFileName(std::string_view name);

// Both fail with kUsage. A revision that passes is safe to join to a folder or a URL.
void CheckHubId(std::string_view id);
void CheckRevision(std::string_view revision);

struct HubFile {
  uint64_t size = 0;
  // A large file's SHA-256, or a small one's SHA-1 as a git blob. Empty if a mirror gives neither.
  std::string hash;
};

// Compares content that arrives in pieces with its published hash, if it has one.
class HubFileCheck {
 public:
  explicit HubFileCheck(const HubFile& file);

  void Add(std::string_view piece);
  // Call it once.
  bool Passes();
  [[noreturn]] void FailFor(std::string_view name, std::string_view origin) const;

 private:
  std::string expected_;
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

}  // namespace shardd
