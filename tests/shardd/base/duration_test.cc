#include "shardd/base/duration.h"

#include "tests/shardd/support/assertions.h"

namespace shardd {
namespace {

using namespace std::chrono_literals;

TEST(ParseDuration, ReadsWhatPeopleWrite) {
  EXPECT_EQ(ParseDuration("0"), 0s);
  EXPECT_EQ(ParseDuration("90m"), 90min);
  EXPECT_EQ(ParseDuration("1h30m"), 90min);
  EXPECT_EQ(ParseDuration("1.5 Hours"), 90min);
  EXPECT_EQ(ParseDuration("2w"), 14 * 24h);
  EXPECT_EQ(ParseDuration(FormatDuration(49h)), 49h);
}

TEST(ParseDuration, RefusesAllElse) {
  for (const char* text : {"", "7", "d", "-1d", "5ms", "1e3s", "1h30", "nans", "infd", "9999w"}) {
    EXPECT_TRUE(FailsWith(ErrorCode::kUsage, "duration", [&] { ParseDuration(text); })) << text;
  }
}

}  // namespace
}  // namespace shardd
