#include "tests/shardd/support/assertions.h"

#include <thread>

#include "shardd/base/timeline.h"

namespace shardd {

testing::AssertionResult FailsWith(ErrorCode code, std::string_view words,
                                   const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    if (error.code() == code && std::string_view(error.what()).contains(words)) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure()
           << "it failed with code " << static_cast<int>(error.code()) << ": " << error.what();
  }
  return testing::AssertionFailure() << "it did not fail";
}

bool Eventually(const std::function<bool()>& holds) {
  constexpr double kPatienceSeconds = 60;
  for (const auto start = Clock::now(); SecondsSince(start) < kPatienceSeconds;) {
    if (holds()) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return false;
}

}  // namespace shardd
