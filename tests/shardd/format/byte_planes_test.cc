#include "shardd/format/byte_planes.h"

#include <array>
#include <bit>
#include <random>

#include "shardd/base/checksum.h"
#include "shardd/base/size.h"
#include "tests/shardd/support/assertions.h"
#include "tests/shardd/support/files.h"

namespace shardd {
namespace {

std::string Compress(std::string_view raw, size_t width) {
  std::string frame;
  CompressFrame(std::as_bytes(std::span(raw)), width, frame);
  return frame;
}

// Both buffers are of the exact size, so that a sanitizer sees any step past their ends.
std::string Decompress(std::string_view frame, size_t size) {
  const std::vector<char> copy(frame.begin(), frame.end());
  std::vector<char> raw(size, '?');
  DecompressFrame(std::as_bytes(std::span(copy)), std::as_writable_bytes(std::span(raw)));
  return {raw.begin(), raw.end()};
}

testing::AssertionResult IsRefused(std::string_view frame, size_t size) {
  return FailsWith(ErrorCode::kCorrupt, "frame", [&] { Decompress(frame, size); });
}

// Gaussian weights: fp32 with a width of 4, and bf16 with 2.
std::string Gaussian(size_t size, size_t width) {
  std::mt19937_64 random(1);
  std::normal_distribution<float> weight(0, 0.02F);
  std::string raw;
  while (raw.size() < size) {
    const auto bytes = std::bit_cast<std::array<char, 4>>(weight(random));
    raw.append(bytes.end() - width, bytes.end());
  }
  return raw.substr(0, size);
}

TEST(BytePlanes, GiveBackAnyBytesOfAnyLength) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 1000; ++round) {
    const size_t width = size_t{1} << (random() % 4);
    std::string raw = RandomBytes(round, random() % (size_t{1} << (random() % 19)));
    const uint64_t masks = std::array{uint64_t{0}, random(), ~uint64_t{0}}[random() % 3];
    for (size_t i = 0; i < raw.size(); ++i) raw[i] &= static_cast<char>(masks >> (i % width * 8));
    const std::string frame = Compress(raw, width);
    ASSERT_LE(frame.size(), raw.size() + kFrameOverhead) << round;
    ASSERT_TRUE(Decompress(frame, raw.size()) == raw) << round;
  }
}

TEST(BytePlanes, ShrinkWeightsToNearTheirEntropy) {
  for (const size_t size : {64 * kKiB, kMiB}) {
    for (const auto& [width, share] : {std::pair{2, 0.665}, std::pair{4, 0.835}}) {
      const std::string raw = Gaussian(size, width);
      const std::string frame = Compress(raw, width);
      EXPECT_LT(frame.size(), share * size);
      EXPECT_TRUE(Decompress(frame, size) == raw);
    }
  }
  EXPECT_LT(Compress(std::string(kMiB, '\0'), 2).size(), kKiB);
}

TEST(BytePlanes, ReadAFrameThatWasWrittenByHand) {
  // 0x3f80 and 0xc000, which are 1 and -2 in bf16, and one byte more.
  const std::string body("\x02\x00\x00\x01\x7f\x80!", 7);
  const auto sum = std::bit_cast<std::array<char, 8>>(Checksum(std::as_bytes(std::span(body))));
  EXPECT_EQ(Decompress(std::string(sum.begin(), sum.end()) + body, 5),
            std::string("\x80\x3f\x00\xc0!", 5));
}

TEST(BytePlanes, AppendAFrameThatStandsAlone) {
  const std::string raw = Gaussian(5001, 2);
  std::string out = "before";
  CompressFrame(std::as_bytes(std::span(raw)), 2, out);
  EXPECT_TRUE(out == "before" + Compress(raw, 2));
}

TEST(BytePlanes, RefuseAnyChangedByteAndAnyOtherLength) {
  const std::string raw = Gaussian(3001, 2);
  const std::string frame = Compress(raw, 2);
  for (size_t at = 0; at < frame.size(); ++at) {
    std::string changed = frame;
    changed[at] ^= static_cast<char>(1 << (at % 8));
    ASSERT_TRUE(IsRefused(changed, raw.size())) << at;
    ASSERT_TRUE(IsRefused(frame.substr(0, at), raw.size())) << at;
  }
  EXPECT_TRUE(IsRefused(frame + '\0', raw.size()));
  for (const size_t size : {0, 2999, 3000, 3002, 3003, 9000}) EXPECT_TRUE(IsRefused(frame, size));
}

TEST(BytePlanes, SurviveNonsenseUnderAGoodChecksum) {
  std::mt19937_64 random(1);
  const std::string raw = Gaussian(3001, 2);
  int refused = 0;
  for (int round = 0; round < 3000; ++round) {
    std::string body = Compress(raw, size_t{1} << (random() % 4)).substr(8);
    if (round % 4 == 0) body.resize(1 + random() % (2 * body.size()));
    body[random() % (round % 3 == 0 ? 2 : body.size()) % body.size()] = static_cast<char>(random());
    const auto sum = std::bit_cast<std::array<char, 8>>(Checksum(std::as_bytes(std::span(body))));
    try {
      Decompress(std::string(sum.begin(), sum.end()) + body, raw.size());
    } catch (const Error& error) {
      ASSERT_EQ(error.code(), ErrorCode::kCorrupt) << error.what();
      ++refused;
    }
  }
  EXPECT_GT(refused, 1000);
}

TEST(BytePlanes, KnowTheWidthOfEachDtype) {
  EXPECT_EQ(ElementBytes("F4"), 1U);
  EXPECT_EQ(ElementBytes("F8_E4M3"), 1U);
  EXPECT_EQ(ElementBytes("BF16"), 2U);
  EXPECT_EQ(ElementBytes("F32"), 4U);
  EXPECT_EQ(ElementBytes("I64"), 8U);
  EXPECT_TRUE(FailsWith(ErrorCode::kUnsupported, "F24", [] { ElementBytes("F24"); }));
  EXPECT_TRUE(FailsWith(ErrorCode::kUsage, "not 3", [] { Compress("abc", 3); }));
}

}  // namespace
}  // namespace shardd
