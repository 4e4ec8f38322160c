#pragma once

#include <string_view>

namespace shardd {

// Tells systemd of a change, such as "READY=1", as sd_notify(3) does. Without $NOTIFY_SOCKET it
// does nothing, and a failure is only logged.
void NotifyServiceManager(std::string_view state);

}  // namespace shardd
