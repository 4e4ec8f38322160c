#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "shardd/base/digest.h"
#include "shardd/base/user.h"

namespace grpc {
class ServerContext;
}

namespace shardd {

// What a caller may do. Each includes those before it.
enum class Rights : uint8_t {
  kRead,    // Read every model, and warm one.
  kChange,  // Also change the store, and drop other users' pins and jobs.
  kParent,  // The parent of a private daemon, which can do nothing that its parent could not.
};

struct Caller {
  void CheckMayChange() const;
  // Fails unless `name` can be trusted, as it must be to own a pin.
  void CheckIsKnown() const;

  auto operator<=>(const Caller&) const = default;

  Rights rights = Rights::kRead;
  User user;         // As the kernel vouches for it. It has no id over TCP.
  std::string name;  // Over TCP, it is the caller's own word.
};

// Says who is behind a call to one endpoint.
class Gate {
 public:
  // The digests of the tokens that give each right over TCP. Without the first, anyone may read.
  struct Tokens {
    std::optional<Digest> read;
    std::optional<Digest> change;
  };

  explicit Gate(Caller local) : local_(std::move(local)) {}
  explicit Gate(const Tokens& tokens) : tokens_(tokens) {}

  // Fails unless the caller may at least read.
  Caller Admit(const grpc::ServerContext& context) const;

 private:
  std::optional<Caller> local_;
  Tokens tokens_;
};

}  // namespace shardd
