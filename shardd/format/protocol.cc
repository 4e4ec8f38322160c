#include "shardd/format/protocol.h"

#include "shardd/base/error.h"

namespace shardd {

void CheckProtocol(uint32_t version, std::string_view peer) {
  if (version != kProtocolVersion) {
    Fail(ErrorCode::kUnsupported, "{} speaks protocol {}, not {}: upgrade the older side", peer,
         version, kProtocolVersion);
  }
}

}  // namespace shardd
