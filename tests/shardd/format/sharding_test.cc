#include "shardd/format/sharding.h"

#include <gtest/gtest.h>

#include <string>
#include <vector>

namespace shardd {
namespace {

TEST(NaturalLess, OrdersEveryPairOfNamesPartByPart) {
  const std::vector<std::string> ordered = {"",    "2",     "10",   ".",    ".a",     "a",
                                            "a.2", "a.2.b", "a.02", "a.10", "a.10.3", "a.10.20",
                                            "a.",  "a..b",  "a.1x", "a.b",  "a-b",    "ab"};
  for (size_t left = 0; left < ordered.size(); ++left) {
    for (size_t right = 0; right < ordered.size(); ++right) {
      EXPECT_EQ(NaturalLess(ordered[left], ordered[right]), left < right)
          << ordered[left] << " and " << ordered[right];
    }
  }
}

}  // namespace
}  // namespace shardd
