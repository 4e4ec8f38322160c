#include "shardd/base/arena.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <algorithm>
#include <deque>
#include <random>

#include "shardd/base/parallel.h"

namespace shardd {
namespace {

using Pool = Arena::Pool;

bool Overlap(const Arena::Place& a, const Arena::Place& b) {
  return a.segment == b.segment && a.offset < b.offset + b.size && b.offset < a.offset + a.size;
}

// The model is a plain list of what is live.
TEST(Arena, NeverOverlapsBuffersOrPassesItsLimit) {
  constexpr uint64_t kLimit = 200 * kMiB;
  std::mt19937_64 random(1);
  Arena arena;
  std::vector<Arena::Buffer> live;
  int refusals = 0;
  for (int step = 0; step < 5000; ++step) {
    if (!live.empty() && random() % 5 < 2) {
      live.erase(live.begin() + static_cast<int64_t>(random() % live.size()));
      if (random() % 8 == 0) arena.CloseEmptySegments();
      continue;
    }
    const uint64_t size = 1 + random() % ((16 * kMiB) >> (random() % 8));
    Arena::Buffer buffer = arena.Allocate(size, static_cast<Pool>(random() % 3), kLimit);
    ASSERT_LE(arena.committed(), kLimit);
    if (!buffer) {
      ++refusals;
      continue;
    }
    ASSERT_EQ(buffer->size, RoundUp(size, kPageBytes));
    ASSERT_EQ(buffer->offset % kPageBytes, 0U);
    ASSERT_LE(buffer->offset + buffer->size, buffer->segment->mapping().bytes().size());
    ASSERT_TRUE(std::ranges::none_of(live, [&](auto& other) { return Overlap(*buffer, *other); }));
    live.push_back(std::move(buffer));
  }
  EXPECT_GT(refusals, 0);
  live.clear();
  arena.CloseEmptySegments();
  EXPECT_EQ(arena.committed(), 0U);
}

TEST(Arena, JoinsNeighbouringHoles) {
  Arena arena;
  std::vector<Arena::Buffer> quarters(4);
  for (auto& quarter : quarters) quarter = arena.Allocate(kMiB, Pool::kStreamed, 4 * kMiB);
  quarters[0] = quarters[2] = nullptr;
  EXPECT_EQ(arena.Allocate(2 * kMiB, Pool::kStreamed, 4 * kMiB), nullptr);
  quarters[1] = nullptr;
  EXPECT_NE(arena.Allocate(3 * kMiB, Pool::kStreamed, 4 * kMiB), nullptr);
}

TEST(Arena, BorrowsFromAnotherPoolOnlyAtItsLimit) {
  Arena arena;
  const Arena::Buffer kept = arena.Allocate(kMiB, Pool::kKept);
  EXPECT_EQ(arena.Allocate(kMiB, Pool::kStreamed, 2 * kMiB)->segment, kept->segment);
  EXPECT_NE(arena.Allocate(kMiB, Pool::kStreamed, 4 * kMiB)->segment, kept->segment);
}

TEST(Arena, LetsABufferOutliveIt) {
  const Arena::Buffer buffer = Arena().Allocate(1, Pool::kSmall);
  buffer->Populated()[0] = std::byte{7};
  EXPECT_EQ(buffer->bytes()[0], std::byte{7});
}

TEST(Arena, KeepsTheBuffersOfManyThreadsApart) {
  Arena arena;
  ForEachInParallel(4, 4, [&](size_t thread) {
    std::mt19937_64 random(thread);
    const auto mark = static_cast<std::byte>(thread + 1);
    std::deque<Arena::Buffer> held;
    for (int step = 0; step < 200; ++step) {
      held.push_back(arena.Allocate(1 + random() % (32 * kKiB), Pool::kStreamed));
      std::ranges::fill(held.back()->Populated(), mark);
      if (held.size() < 8) continue;
      ASSERT_TRUE(
          std::ranges::all_of(held.front()->bytes(), [&](auto byte) { return byte == mark; }));
      held.pop_front();
      arena.CloseEmptySegments();
    }
  });
}

TEST(Segment, ShowsAReaderWhatItsMakerWritesLater) {
  const Segment segment(1, kHugePageBytes);
  const Mapping view = Mapping::ReadOnly(segment.descriptor(), kHugePageBytes);
  EXPECT_EQ(view.bytes()[5], std::byte{0});
  segment.mapping().bytes()[5] = std::byte{42};
  EXPECT_EQ(view.bytes()[5], std::byte{42});
}

TEST(Segment, CannotBeChangedThroughItsDescriptor) {
  const Segment segment(1, kHugePageBytes);
  const int memory = segment.descriptor().get();
  EXPECT_EQ(pwrite(memory, "x", 1, 0), -1);
  EXPECT_EQ(ftruncate(memory, 0), -1);
  EXPECT_EQ(ftruncate(memory, 2 * kHugePageBytes), -1);
  EXPECT_EQ(fallocate(memory, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, kPageBytes), -1);
  EXPECT_EQ(mmap(nullptr, kPageBytes, PROT_WRITE, MAP_SHARED, memory, 0), MAP_FAILED);
}

}  // namespace
}  // namespace shardd
