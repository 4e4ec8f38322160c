#pragma once

#include <memory>
#include <string>

#include "shardd/cache/origin.h"
#include "shardd/client/dial.h"

namespace shardd {

// The origin of a node that does not mount the store: a daemon that does, and that checks what it
// reads there.
std::shared_ptr<Origin> ConnectUpstream(const std::string& address, const Credentials& credentials);

}  // namespace shardd
