#include "shardd/base/size.h"

#include <random>

#include "tests/shardd/support/assertions.h"

namespace shardd {
namespace {

TEST(Size, ReadsEachSpellingOfAUnit) {
  EXPECT_EQ(ParseSize("123"), 123U);
  EXPECT_EQ(ParseSize("7 B"), 7U);
  EXPECT_EQ(ParseSize("512MiB"), 512 * kMiB);
  EXPECT_EQ(ParseSize("2G"), 2 * kGiB);
  EXPECT_EQ(ParseSize("0.5ki"), 512U);
  EXPECT_EQ(ParseSize("1.5gb"), 1'500'000'000U);
}

TEST(Size, RefusesWhatIsNotASize) {
  for (const char* text : {"", "MiB", "-1", "1X", "1MiBs", "nan", "inf", "1e30", "1,5G"}) {
    EXPECT_TRUE(FailsWith(ErrorCode::kUsage, "is not a size", [&] { ParseSize(text); })) << text;
  }
}

TEST(Size, IsWrittenInTheLargestUnitThatFits) {
  EXPECT_EQ(FormatSize(1023), "1023 B");
  EXPECT_EQ(FormatSize(3 * kGiB / 2), "1.50 GiB");
  EXPECT_EQ(FormatSize(UINT64_MAX), "16.0 EiB");
}

TEST(Size, AsAFlagIsEnoughAndNoMore) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 1000; ++i) {
    const uint64_t bytes = random() >> (16 + random() % 48);
    const uint64_t parsed = ParseSize(FormatSizeFlag(bytes));
    ASSERT_GE(parsed, bytes);
    ASSERT_LT(parsed, bytes + kMiB);
  }
}

}  // namespace
}  // namespace shardd
