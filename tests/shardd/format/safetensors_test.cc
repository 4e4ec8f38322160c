#include "shardd/format/safetensors.h"

#include <random>

#include "shardd/base/size.h"
#include "tests/shardd/support/assertions.h"
#include "tests/shardd/support/files.h"

namespace shardd {
namespace {

std::vector<TensorEntry> Parse(const std::string& file) {
  return ReadSafetensorsHeader(file.size(), [&](uint64_t offset, size_t length) {
    EXPECT_LE(offset + length, file.size());
    return file.substr(offset, length);
  });
}

std::string FileWith(const std::string& header, size_t data_bytes) {
  const uint64_t size = header.size();
  return std::string(reinterpret_cast<const char*>(&size), sizeof size) + header +
         std::string(data_bytes, 'x');
}

TEST(Safetensors, ReadsBackWhatItLaysOut) {
  const std::vector<std::string> dtypes = {"BF16", "F32", "U8", "I64"};
  std::mt19937_64 random(1);
  for (int round = 0; round < 100; ++round) {
    std::vector<TensorEntry> tensors(1 + random() % 6);
    for (size_t i = 0; i < tensors.size(); ++i) {
      tensors[i] = {.name = std::format("é\"{}", i),
                    .dtype = dtypes[random() % dtypes.size()],
                    .shape = Shape(random() % 4)};
      for (int64_t& extent : tensors[i].shape) extent = static_cast<int64_t>(random() % 6);
    }
    std::string file = LayOutSafetensors(tensors);
    ASSERT_EQ(tensors.front().offset % kPageBytes, 0U);
    file.resize(tensors.back().offset + tensors.back().size);
    ASSERT_EQ(Parse(file), tensors);
  }
}

TEST(Safetensors, CallsEveryPrefixOfAFileTruncated) {
  const std::string file = SafetensorsOf({{"a", "12345"}, {"b", "678"}});
  for (size_t size = 0; size < file.size(); ++size) {
    ASSERT_TRUE(FailsWith(ErrorCode::kCorrupt, "truncated", [&] { Parse(file.substr(0, size)); }))
        << size;
  }
}

TEST(Safetensors, NamesWhatItIsGivenInPlaceOfWeights) {
  EXPECT_TRUE(FailsWith(ErrorCode::kInvalid, "Git LFS pointer",
                        [] { Parse("version https://git-lfs.github.com/spec/v1\n"); }));
  EXPECT_TRUE(FailsWith(ErrorCode::kUnsupported, "GGUF", [] { Parse("GGUF and then some"); }));
  EXPECT_TRUE(
      FailsWith(ErrorCode::kInvalid, "not a safetensors", [] { Parse("<!DOCTYPE html>"); }));
}

TEST(Safetensors, SaysWhatIsWrongWithAHeader) {
  const auto tensor = [](const char* name, const char* shape, const char* offsets) {
    return std::format(R"("{}":{{"dtype":"F16","shape":{},"data_offsets":{}}})", name, shape,
                       offsets);
  };
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"nonsense", "not valid JSON"},
      {R"("a":7)", "tensor a: it needs a dtype"},
      {tensor("a", "[-2]", "[0,4]"), "it needs a dtype"},
      {tensor("a", "[2]", "[0]"), "it needs a dtype"},
      {tensor("a", "[3]", "[0,4]"), "takes 6 bytes"},
      {tensor("a", "[4294967296,4294967296]", "[0,0]"), "impossible"},
      {tensor("a", "[1]", "[2,4]"), "leaves a gap"},
      {tensor("a", "[2]", "[0,4]") + "," + tensor("b", "[1]", "[2,4]"), "tensor b overlaps"},
      {tensor("a", "[1]", "[0,2]"), "2 bytes follow"},
      {tensor("a", "[[2]]", "[0,4]"), "it needs a dtype"},
      {tensor("a", "[1]", "[0,2]") + "," + tensor("a", "[1]", "[2,4]"), R"(key "a" twice)"},
      {tensor("a", R"([2],"shape":[2])", "[0,4]"), R"(key "shape" twice)"},
      {R"("__metadata__":{},"__metadata__":{})", "twice"},
  };
  for (const auto& [entries, words] : cases) {
    EXPECT_TRUE(FailsWith(ErrorCode::kInvalid, words, [&] {
      Parse(FileWith("{" + entries + "}", 4));
    })) << entries;
  }
  EXPECT_TRUE(FailsWith(ErrorCode::kUnsupported, "Q4", [] { TensorBytes("Q4", Shape{2}); }));
}

TEST(Safetensors, TakesAnyPaddingAndAnyMetadata) {
  const std::string header = R"({"__metadata__":{"shape":[{}]},
      "a":{"data_offsets":[0,3],"more":[1],"shape":[2,2],"dtype":"F6_E2M3"}})";
  for (const std::string& padding : {std::string(), std::string(" \r\n"), std::string(5, '\0')}) {
    const std::string file = FileWith(header + padding, 3);
    EXPECT_EQ(Parse(file),
              (std::vector<TensorEntry>{{"a", "F6_E2M3", {2, 2}, file.size() - 3, 3}}));
  }
}

TEST(Safetensors, RefusesAHeaderPastItsLimits) {
  EXPECT_TRUE(FailsWith(ErrorCode::kExhausted, "more than 64 deep",
                        [] { Parse(FileWith(R"({"__metadata__":)" + std::string(64, '['), 0)); }));
  EXPECT_TRUE(FailsWith(ErrorCode::kExhausted, "over 1024 bytes",
                        [] { Parse(FileWith("{\"" + std::string(1025, 'a') + "\":{}}", 0)); }));
}

TEST(Safetensors, NeverPointsOutsideADamagedFile) {
  const std::string original = SafetensorsOf({{"a", "12345"}, {"b", "678"}});
  const std::string_view letters = R"(0129-[]{}",:e. )";
  std::mt19937_64 random(1);
  int refused = 0;
  for (int round = 0; round < 2000; ++round) {
    std::string file = original;
    file[random() % file.size()] = letters[random() % letters.size()];
    try {
      for (const TensorEntry& tensor : Parse(file))
        ASSERT_LE(tensor.offset + tensor.size, file.size());
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 0);
}

}  // namespace
}  // namespace shardd
