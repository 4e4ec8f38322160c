#include "shardd/store/frames.h"

#include <random>
#include <ranges>

#include "shardd/base/mapping.h"
#include "shardd/store/doctor.h"
#include "tests/shardd/store/lab.h"

namespace shardd {
namespace {

// Each byte has four bits of noise, so they compress to half.
std::string Skewed(uint64_t seed, size_t size) {
  std::string bytes = RandomBytes(seed, size);
  for (char& byte : bytes) byte &= 0xf;
  return bytes;
}

struct Compression : LabTest {
  static constexpr uint64_t kLargeBytes = (20 * kFrameBytes) + 5;

  v1::ImportReport Compress(ImportMode mode = ImportMode::kAuto) const {
    return Import(source, {.name = "model", .mode = mode, .compress = true});
  }

  Weights weights = {{"layers.0.empty", ""},
                     {"layers.0.weight", Skewed(1, kFrameBytes)},
                     {"layers.1.weight", Skewed(2, 3 * kFrameBytes / 2)}};
  Path source = Source(weights);
};

TEST_F(Compression, SavesRoomAndChangesNoDigest) {
  disk.can_reflink = true;
  const v1::ImportReport report = Compress();
  EXPECT_EQ(report.bytes_copied(), report.model().bytes());
  EXPECT_LT(report.bytes_stored(), report.model().bytes() * 52 / 100);
  EXPECT_TRUE(Holds("model", weights));

  const Manifest manifest = ManifestOf("model");
  uint64_t on_disk = 0;
  for (const auto& object : manifest.objects) on_disk += file_size(store.PathOf(object.first));
  EXPECT_EQ(report.bytes_stored(), on_disk);
  const Lab plain;
  plain.Add("model", weights);
  EXPECT_EQ(manifest.ContentDigest(), plain.ManifestOf("model").ContentDigest());
  EXPECT_EQ(ReadFile(store.PathOf(manifest.checksums)),
            ReadFile(plain.store.PathOf(manifest.checksums)));
}

TEST_F(Compression, ReadsAnyRangeFromOnlyTheFramesThatHoldIt) {
  const std::string bytes = Skewed(1, kLargeBytes);
  source = Source({{"weight", bytes}});
  Compress();
  const auto model = Model::InStore(store, names.Get("model").id);
  const Mapping room = Mapping::Anonymous(kLargeBytes + (2 * kPageBytes));
  const auto check = [&](uint64_t offset, uint64_t length) {
    const Extent extent =
        Extent::Around(model->manifest().tensors[0], {.offset = offset, .length = length});
    uint64_t fetched = 0;
    const auto read = model->Read(extent, room.bytes().first(extent.file_length),
                                  [&](const File& file, uint64_t at, std::span<std::byte> into) {
                                    EXPECT_EQ((at | into.size()) % kPageBytes, 0U);
                                    fetched += into.size();
                                    return file.ReadUpTo(at, into);
                                  });
    EXPECT_EQ(read.data(), room.bytes().data() + extent.lead);
    EXPECT_TRUE(std::string_view(reinterpret_cast<const char*>(read.data()), read.size()) ==
                bytes.substr(extent.blocks.offset, extent.blocks.length));
    const uint64_t frames = DivideUp(offset + length, kFrameBytes) - (offset / kFrameBytes);
    EXPECT_LT(fetched, frames * kFrameBytes * 56 / 100);
  };
  check(0, kLargeBytes);
  check(kLargeBytes - 1, 1);
  for (const uint64_t seed : std::views::iota(0, 30)) {
    std::mt19937_64 random(seed);
    const uint64_t offset = random() % kLargeBytes;
    check(offset, 1 + (random() % std::min(kLargeBytes - offset, uint64_t{2} << (seed % 22))));
  }
}

TEST(FrameWriter, WritesTheSameWhateverThePieces) {
  const std::string bytes = Skewed(1, (2 * kFrameBytes) + 6);
  const auto write = [&](size_t piece_bytes) {
    std::map<uint64_t, std::vector<std::byte>> written;
    FrameWriter frames({{.dtype = "BF16", .size = bytes.size()}},
                       [&](uint64_t offset, auto part) { written[offset].append_range(part); });
    for (const auto piece : std::as_bytes(std::span(bytes)) | std::views::chunk(piece_bytes)) {
      frames.Add(piece);
    }
    frames.Finish();
    return written;
  };
  EXPECT_TRUE(write(48 * kKiB) == write(bytes.size()));
}

TEST_F(Compression, SharesTensorsWithTheOtherForm) {
  Compress();
  EXPECT_EQ(Add("plain", weights).bytes_stored(), 0U);
  weights["layers.0.weight"][0] ^= 1;
  EXPECT_EQ(Add("tuned", weights).bytes_copied(), kFrameBytes);
  EXPECT_EQ(Import(Source(weights), {.name = "both", .compress = true}).bytes_stored(), 0U);
  EXPECT_TRUE(Holds("both", weights));
}

TEST_F(Compression, NoticesDamageToATableOfFrames) {
  Compress();
  const Tensor tensor = ManifestOf("model").tensors.back();
  for (uint64_t place = tensor.offset; place < tensor.offset + 24; ++place) {
    FlipByte(store.PathOf(tensor.object), place);
    EXPECT_TRUE(
        FailsWith(ErrorCode::kCorrupt, tensor.object.Hex(), [&] { WeightsOf(store, "model"); }));
    FlipByte(store.PathOf(tensor.object), place);
  }
}

TEST_F(Compression, ShowsATruncatedObjectToTheDoctor) {
  const auto passes = [&] {
    return !std::ranges::contains(Examine(store), Finding::Verdict::kFailed, &Finding::verdict);
  };
  Compress();
  EXPECT_TRUE(passes());
  resize_file(store.PathOf(ManifestOf("model").tensors.back().object), 1000);
  EXPECT_FALSE(passes());
}

TEST_F(Compression, NeedsRoomOnlyForTheCompressedBytes) {
  disk.LimitRoom(kFrameBytes);
  EXPECT_TRUE(FailsWith(ErrorCode::kExhausted, "no mode would fit", [&] { Compress(); }));
  disk.LimitRoom(2 * kFrameBytes);
  Compress();
  EXPECT_TRUE(Holds("model", weights));
}

TEST_F(Compression, GoesOnWithAKilledMoveOrUndoesIt) {
  source = Source(weights, /*files=*/3);
  const Snapshot files = SnapshotOf(source);
  for (const bool undoes : {true, false}) {
    disk.before = [&](Call call, const Path& path) {
      if (call == Call::kChange && path == source / "model-2.safetensors") disk.Halt();
    };
    EXPECT_THROW(Compress(ImportMode::kMove), Error);
    disk.before = nullptr;
    disk.Restart(Loss::kDataAndNames);
    if (!undoes) break;
    Undo(source);
    EXPECT_TRUE(SnapshotOf(source) == files);
  }
  const v1::ImportReport report = Compress(ImportMode::kMove);
  EXPECT_EQ(report.files_deleted_size(), 3);
  EXPECT_LT(report.bytes_stored(), report.model().bytes() * 52 / 100);
  EXPECT_TRUE(Holds("model", weights));
}

TEST_F(Compression, WritesNoObjectTwiceAfterAKill) {
  disk.before = [&](Call, const Path& path) {
    if (path.parent_path().filename() == Store::kHolds) disk.Halt();
  };
  EXPECT_THROW(Compress(), Error);
  disk.before = nullptr;
  disk.Restart(Loss::kNothing);
  disk.LimitRoom(100'000);
  Compress();
  EXPECT_TRUE(Holds("model", weights));
}

TEST_F(Compression, CannotLink) {
  EXPECT_TRUE(FailsWith(ErrorCode::kUsage, "--mode link", [&] { Compress(ImportMode::kLink); }));
}

}  // namespace
}  // namespace shardd
