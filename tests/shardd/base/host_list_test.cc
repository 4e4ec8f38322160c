#include "shardd/base/host_list.h"

#include "tests/shardd/support/assertions.h"

namespace shardd {
namespace {

using Hosts = std::vector<std::string>;

testing::AssertionResult IsRefused(std::string_view list, std::string_view cause) {
  return FailsWith(ErrorCode::kUsage, cause, [&] { ExpandHostList(list); }) << " for " << list;
}

TEST(HostList, ExpandsRangesInOrder) {
  EXPECT_EQ(ExpandHostList("a[1-3,7],b2"), (Hosts{"a1", "a2", "a3", "a7", "b2"}));
  EXPECT_EQ(ExpandHostList("r[1-2]n[3-4].lab"),
            (Hosts{"r1n3.lab", "r1n4.lab", "r2n3.lab", "r2n4.lab"}));
  EXPECT_EQ(ExpandHostList("10.0.0.[1-2]"), (Hosts{"10.0.0.1", "10.0.0.2"}));
  EXPECT_EQ(ExpandHostList(" a, b\nc\n"), (Hosts{"a", "b", "c"}));
}

TEST(HostList, PadsToTheWidthOfTheFirstNumber) {
  EXPECT_EQ(ExpandHostList("gpu[08-10]"), (Hosts{"gpu08", "gpu09", "gpu10"}));
  EXPECT_EQ(ExpandHostList("gpu[9-10,007]"), (Hosts{"gpu9", "gpu10", "gpu007"}));
}

TEST(HostList, KeepsPortsAndIpv6Addresses) {
  EXPECT_EQ(ExpandHostList("a[1-2]:70,b:[81-82]"), (Hosts{"a1:70", "a2:70", "b:81", "b:82"}));
  EXPECT_EQ(ExpandHostList("[::1]:70,[fe80::1%eth0]:71,[2001:db8::2],[1-2]:72"),
            (Hosts{"[::1]:70", "[fe80::1%eth0]:71", "[2001:db8::2]", "1:72", "2:72"}));
}

TEST(HostList, DropsDuplicates) {
  EXPECT_EQ(ExpandHostList("a2,a[1-3],a1,a01"), (Hosts{"a2", "a1", "a3", "a01"}));
}

TEST(HostList, NamesTheCauseOfAMistake) {
  EXPECT_TRUE(IsRefused(" ,", "is empty"));
  EXPECT_TRUE(IsRefused("b,a[1-3", "\"a[1-3\": a bracket is not closed"));
  EXPECT_TRUE(IsRefused("a1]", "cannot hold \"]\""));
  EXPECT_TRUE(IsRefused("a/b", "cannot hold \"/\""));
  EXPECT_TRUE(IsRefused("a[]", "brackets are empty"));
  EXPECT_TRUE(IsRefused("a[3-1]", "runs backwards"));
  for (const char* list : {"a[1-]", "a[-1]", "a[x]", "a[1,]", "a[1-2-3]", "a[[1]]"}) {
    EXPECT_TRUE(IsRefused(list, "not a number or a range"));
  }
  for (const char* list : {"a:", "a:0", "a:65536", "a:http", "[::1]:x"}) {
    EXPECT_TRUE(IsRefused(list, "not a port"));
  }
  EXPECT_TRUE(IsRefused(":70", "no host"));
  EXPECT_TRUE(IsRefused("fe80::1", "[ADDRESS]:PORT"));
  EXPECT_TRUE(IsRefused("[1:3]", "IPv6"));
}

TEST(HostList, RefusesWhatIsPastItsLimits) {
  EXPECT_EQ(ExpandHostList("r[1-256]n[1-256]").size(), kMostHosts);
  for (const char* list : {"r[1-256]n[1-256],a", "r[1-256]n[0-256]", "a[0-999999999999999999]"}) {
    EXPECT_TRUE(IsRefused(list, "at most 65536 hosts"));
  }
  std::string many_brackets;
  while (many_brackets.size() < 9000) many_brackets += "[1]";
  EXPECT_TRUE(IsRefused(many_brackets, "at most 260 characters"));
  EXPECT_TRUE(IsRefused(std::string(300, 'a'), "at most 260 characters"));
}

}  // namespace
}  // namespace shardd
