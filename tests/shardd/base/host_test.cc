#include "shardd/base/host.h"

#include "shardd/base/size.h"
#include "tests/shardd/support/assertions.h"
#include "tests/shardd/support/files.h"

namespace shardd {
namespace {

struct HostMemory : testing::Test {
  HostMemory() {
    Put("proc/meminfo", "MemTotal: 9000 kB\nMemFree: 10 kB\nMemAvailable: 8000 kB\n");
  }

  void Put(const Path& file, std::string_view content) const { WriteFile(root / file, content); }
  uint64_t Available() const { return AvailableMemory(root / ""); }

  Scratch root;
};

TEST_F(HostMemory, IsWhatTheMachineHasFreeWhenNoCgroupLimitsIt) {
  Put("proc/self/cgroup", "0::/job\n");
  Put("sys/fs/cgroup/job/memory.max", "max\n");
  EXPECT_EQ(Available(), 8000 * kKiB);
}

TEST_F(HostMemory, IsBoundByTheTightestEnclosingCgroup) {
  Put("proc/self/cgroup", "0::/job/step\n");
  Put("sys/fs/cgroup/job/step/memory.max", "5000\n");
  Put("sys/fs/cgroup/job/memory.max", "6000\n");
  Put("sys/fs/cgroup/job/memory.current", "4000\n");
  EXPECT_EQ(Available(), 2000U);
}

TEST_F(HostMemory, CountsCachedFilesAsFreeInAVersionOneCgroup) {
  Put("proc/self/cgroup", "3:cpu:/other\n2:memory:/job\n");
  Put("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "6000\n");
  Put("sys/fs/cgroup/memory/job/memory.usage_in_bytes", "4000\n");
  Put("sys/fs/cgroup/memory/job/memory.stat", "total_inactive_file 300\ntotal_active_file 200\n");
  EXPECT_EQ(Available(), 2500U);
}

TEST_F(HostMemory, IsNothingInACgroupThatIsOverItsLimit) {
  Put("proc/self/cgroup", "0::/\n");
  Put("sys/fs/cgroup/memory.max", "1000\n");
  Put("sys/fs/cgroup/memory.current", "4000\n");
  EXPECT_EQ(Available(), 0U);
}

TEST_F(HostMemory, IsNeverGuessed) {
  Put("proc/meminfo", "");
  EXPECT_TRUE(FailsWith(ErrorCode::kNotFound, "meminfo", [&] { Available(); }));
}

}  // namespace
}  // namespace shardd
