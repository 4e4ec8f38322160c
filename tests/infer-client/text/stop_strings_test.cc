#include "infer-client/text/stop_strings.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace shardd::infer {
namespace {

TEST(StopStrings, ShowsExactlyWhatComesBeforeTheFirstStopHoweverTheTextIsCut) {
  std::mt19937_64 random(1);
  const auto word = [&](size_t longest) {
    std::string text(1 + (random() % longest), ' ');
    for (char& letter : text) letter = "ab"[random() % 2];
    return text;
  };
  for (int trial = 0; trial < 2000; ++trial) {
    const std::vector<std::string> stops = {"a" + word(6), "b" + word(6)};
    StopStrings filter(stops);
    std::string said;
    std::string shown;
    size_t first_stop = std::string::npos;
    while (first_stop == std::string::npos && said.size() < 12) {
      ASSERT_FALSE(filter.stopped());
      const std::string piece = word(3);
      said += piece;
      shown += filter.Add(piece);
      first_stop = std::min(said.find(stops[0]), said.find(stops[1]));
    }
    ASSERT_EQ(filter.stopped(), first_stop != std::string::npos);
    ASSERT_EQ(shown + filter.Finish(), said.substr(0, first_stop));
  }
}

TEST(StopStrings, HoldsBackOnlyWhatMayStartAStop) {
  StopStrings filter({"\nUser:"});
  EXPECT_EQ(filter.Add("Hello.\nUs"), "Hello.");
  EXPECT_EQ(filter.Add("ually"), "\nUsually");
}

}  // namespace
}  // namespace shardd::infer
