#pragma once

#include <cstdint>

#include "shardd/base/user.h"

namespace shardd {

// What a caller may do. Each includes those before it.
enum class Rights : uint8_t {
  kRead,    // Anyone who can reach a TCP port.
  kChange,  // Those whom the Unix socket's permissions let in.
  kParent,  // The parent of a private daemon, which can do nothing that its parent could not.
};

struct Caller {
  void CheckMayChange() const;

  auto operator<=>(const Caller&) const = default;

  Rights rights = Rights::kRead;
  User user;  // As the kernel vouches for it. It has no id over TCP.
};

}  // namespace shardd
