#include "shardd/server/caller.h"

#include "shardd/base/error.h"

namespace shardd {

void Caller::CheckMayChange() const {
  if (rights < Rights::kChange) {
    Fail(ErrorCode::kDenied, "a TCP connection may only read the store: use the daemon's socket");
  }
}

}  // namespace shardd
