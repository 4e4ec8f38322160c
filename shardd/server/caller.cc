#include "shardd/server/caller.h"

#include <grpcpp/server_context.h>

#include <algorithm>

#include "shardd/base/error.h"
#include "shardd/client/dial.h"

namespace shardd {
namespace {

std::string_view Find(const grpc::ServerContext& context, const char* key) {
  const auto found = context.client_metadata().find(key);
  if (found == context.client_metadata().end()) return {};
  return {found->second.data(), found->second.size()};
}

}  // namespace

void Caller::CheckMayChange() const {
  if (rights >= Rights::kChange) return;
  Fail(ErrorCode::kDenied, "{}",
       user.id ? "you may only read the store: changing it is for the daemon's --writers"
               : "this TCP connection may only read the store: use the daemon's socket, or put its "
                 "write token in SHARDD_TOKEN_FILE");
}

void Caller::CheckIsKnown() const {
  if (!user.id) CheckMayChange();
}

Caller Gate::Admit(const grpc::ServerContext& context) const {
  constexpr size_t kLongestName = 64;
  if (local_) return *local_;
  const std::string_view header = Find(context, kTokenKey);
  // Comparing digests takes a time that says nothing of the token.
  const Digest token =
      Digest::Of(header.starts_with(kTokenPrefix) ? header.substr(kTokenPrefix.size()) : "");
  Caller caller{.rights = token == tokens_.change ? Rights::kChange : Rights::kRead,
                .name = std::string(Find(context, kUserKey).substr(0, kLongestName))};
  if (tokens_.read && token != tokens_.read && caller.rights == Rights::kRead) {
    Fail(ErrorCode::kDenied, "the daemon wants {} token: name its file in SHARDD_TOKEN_FILE",
         header.empty() ? "a" : "another");
  }
  std::ranges::replace_if(caller.name, [](unsigned char c) { return c <= ' ' || c > '~'; }, '?');
  return caller;
}

}  // namespace shardd
