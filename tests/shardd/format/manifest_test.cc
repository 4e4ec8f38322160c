// Manifests, and the rules that cut a model into shards, tiles and blocks.
#include "shardd/format/manifest.h"

#include <numeric>
#include <random>

#include "shardd/format/blocks.h"
#include "shardd/format/names.h"
#include "shardd/format/sharding.h"
#include "shardd/format/tiles.h"
#include "tests/shardd/support/assertions.h"
#include "tests/shardd/support/files.h"

namespace shardd {
namespace {

Manifest Example() {
  Manifest manifest{
      .origin = "here",
      .files = {{.name = "config.json", .object = Digest::Of("{}"), .size = 2}},
      .checksums = Digest::Of("checksums"),
      .objects = {{Digest::Of("object"),
                   {.size = 20, .link = Object::Link::kHubBlob, .linked_from = "there"}}}};
  for (const char* name : {"layers.10.a", "layers.2.b", "head.weight", "layers.2.a"}) {
    manifest.tensors.push_back(
        {{.name = name, .dtype = "BF16", .shape = {2, 3}, .offset = 8, .size = 12},
         Digest::Of(name),
         Digest::Of("object")});
  }
  manifest.GroupIntoShards();
  return manifest;
}

TEST(Manifest, GroupsTensorsIntoShardsInNaturalOrder) {
  const Manifest manifest = Example();
  EXPECT_EQ(manifest.shards,
            (std::vector<Shard>{{"head", 0, 1}, {"layers.2", 1, 2}, {"layers.10", 3, 1}}));
  EXPECT_EQ(manifest.tensors[1].name, "layers.2.a");
}

TEST(Manifest, ReadsBackWhatItWrites) {
  EXPECT_EQ(Manifest::Parse(Example().Serialize()), Example());
}

TEST(Manifest, RefusesEveryPrefixOfItself) {
  const std::string bytes = Example().Serialize();
  for (size_t size = 0; size < bytes.size(); ++size) {
    ASSERT_TRUE(
        FailsWith(ErrorCode::kInvalid, "", [&] { Manifest::Parse(bytes.substr(0, size)); }));
  }
}

TEST(Manifest, HasAContentDigestThatIgnoresOnlyWhereThingsAre) {
  const auto changes_digest = [](void (*edit)(Manifest&)) {
    Manifest manifest = Example();
    edit(manifest);
    return manifest.ContentDigest() != Example().ContentDigest();
  };
  EXPECT_FALSE(changes_digest([](Manifest& m) { m.origin = "there"; }));
  EXPECT_FALSE(changes_digest([](Manifest& m) { m.tensors[0].object = {}; }));
  EXPECT_FALSE(changes_digest([](Manifest& m) { m.tensors[0].offset = 0; }));
  EXPECT_TRUE(changes_digest([](Manifest& m) { m.tensors[0].digest = {}; }));
  EXPECT_TRUE(changes_digest([](Manifest& m) { m.tensors[0].name = "other"; }));
  EXPECT_TRUE(changes_digest([](Manifest& m) { m.tensors[0].dtype = "F16"; }));
  EXPECT_TRUE(changes_digest([](Manifest& m) { m.tensors[0].shape = {3, 2}; }));
  EXPECT_TRUE(changes_digest([](Manifest& m) { m.files[0].object = {}; }));
}

TEST(Digest, IsTheSha256OfTheStandard) {
  const char* abc = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
  EXPECT_EQ(Digest::Of("abc").Hex(), abc);
  EXPECT_EQ(Digest::FromHex(abc), Digest::Of("abc"));
}

TEST(Sharding, GoesByLayerThenExpertThenModule) {
  EXPECT_EQ(ShardOf("model.layers.7.mlp.up_proj.weight"), "model.layers.7");
  EXPECT_EQ(ShardOf("model.layers.7.mlp.experts.3.up_proj.weight"), "model.layers.7.mlp.experts.3");
  EXPECT_EQ(ShardOf("model.layers.7.mlp.0.weight"), "model.layers.7");
  EXPECT_EQ(ShardOf("model.embed_tokens.weight"), "model.embed_tokens");
  EXPECT_EQ(ShardOf("scale"), "scale");
}

TEST(Tiles, AreBoundedAndStartOnBlocksWheneverTheyCan) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 10'000; ++round) {
    const uint64_t rows = 1 + random() % 300'000;
    const uint64_t row_bytes = (1 + random() % 4000) << (random() % 14);
    const uint64_t each = RowsPerTile(rows, row_bytes);
    SCOPED_TRACE(std::format("{} rows of {} bytes", rows, row_bytes));
    ASSERT_TRUE(each >= 1 && each <= rows);
    ASSERT_TRUE(each == 1 || each * row_bytes <= kTileBytes);
    const bool can_align = std::lcm(row_bytes, kBlockBytes) <= kTileBytes;
    ASSERT_TRUE(each == rows || !can_align || each * row_bytes % kBlockBytes == 0);
  }
}

TEST(Tiles, HoldAMatrixWithNoColumnsInOne) { EXPECT_EQ(RowsPerTile(5, 0), 5U); }

TEST(Blocks, HaveChecksumsThatLocateAChangedByte) {
  std::string bytes = RandomBytes(1, 2 * kBlockBytes + 1);
  const std::vector<uint64_t> before = BlockChecksums(std::as_bytes(std::span(bytes)));
  bytes[kBlockBytes] ^= 1;
  const std::vector<uint64_t> after = BlockChecksums(std::as_bytes(std::span(bytes)));
  ASSERT_EQ(after.size(), 3U);
  EXPECT_EQ(after[0], before[0]);
  EXPECT_NE(after[1], before[1]);
  EXPECT_EQ(after[2], before[2]);
}

TEST(Names, CannotBeMistakenForPathsOrFlags) {
  EXPECT_TRUE(IsModelName("Qwen/Qwen3-8B@v1.0"));
  for (const char* name : {"", "../x", "/x", ".x", "-x", "a b", "a+b"})
    EXPECT_FALSE(IsModelName(name)) << name;
  EXPECT_TRUE(IsHubId("Qwen/Qwen3-8B"));
  for (const char* id : {"gpt2", "a/", "a/..", "a/b/c", "a/b@c"}) EXPECT_FALSE(IsHubId(id)) << id;
}

}  // namespace
}  // namespace shardd
