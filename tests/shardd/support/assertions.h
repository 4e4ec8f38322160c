#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string_view>

#include "shardd/base/error.h"

namespace shardd {

// Whether `work` throws an Error with this code, and with `words` in its message.
testing::AssertionResult FailsWith(ErrorCode code, std::string_view words,
                                   const std::function<void()>& work);

// Whether `holds` comes true, as another thread or process catches up.
bool Eventually(const std::function<bool()>& holds);

}  // namespace shardd
