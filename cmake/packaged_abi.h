// Included first in every file of a sanitizer build. Abseil and protobuf change their layouts and
// poison their own memory when they see a sanitizer, which the packaged libraries do not expect.
#pragma once

#include <absl/base/config.h>

#undef ABSL_HAVE_ADDRESS_SANITIZER
#undef ABSL_HAVE_THREAD_SANITIZER
