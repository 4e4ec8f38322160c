#include "shardd/checkpoint/folder.h"

#include <gtest/gtest.h>

#include "tests/shardd/support/assertions.h"
#include "tests/shardd/support/files.h"

namespace shardd {
namespace {

TEST(Folder, GathersFilesFromSeveralPlacesUnderTheirNames) {
  const Scratch scratch;
  WriteFile(scratch / "here/1", "one");
  WriteFile(scratch / "there/1", "other");
  const Folder folder("lab/tiny@main", {{"b", scratch / "here/1"}, {"a", scratch / "there/1"}});
  EXPECT_EQ(folder.Origin(), "lab/tiny@main");
  EXPECT_EQ(folder.Names(), (std::vector<std::string>{"a", "b"}));
  EXPECT_EQ(folder.PathOf("b"), scratch / "here/1");
  EXPECT_EQ(folder.Read("a", 0, folder.Size("a")), "other");
  EXPECT_TRUE(FailsWith(ErrorCode::kNotFound, "no file c", [&] { folder.PathOf("c"); }));

  WriteFile(scratch / "here/1", "changed");
  EXPECT_TRUE(FailsWith(ErrorCode::kCorrupt, "here/1 changed", [&] { folder.Read("b", 0, 1); }));
}

}  // namespace
}  // namespace shardd
