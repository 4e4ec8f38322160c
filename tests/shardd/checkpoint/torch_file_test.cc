// Files that torch.save would never write. Those that it does write are in test_formats.py.
#include "shardd/checkpoint/torch_file.h"

#include <random>

#include "tests/shardd/support/assertions.h"

namespace shardd {
namespace {

using namespace std::string_literals;  // NOLINT(google-build-using-namespace)

std::string Number(uint64_t number, size_t size) {
  return {reinterpret_cast<const char*>(&number), size};
}

std::string Text(const std::string& text) { return "X" + Number(text.size(), 4) + text; }
std::string Integer(int64_t number) { return "\x8a\x08" + Number(number, 8); }

std::string Tuple(const Shape& numbers) {
  std::string tuple = "(";
  for (const int64_t number : numbers) tuple += Integer(number);
  return tuple + "t";
}

std::string View(int64_t first, const Shape& shape, const Shape& strides,
                 const std::string& key = "0") {
  return "ctorch._utils\n_rebuild_tensor_v2\n((" + Text("storage") + "ctorch\nHalfStorage\n" +
         Text(key) + Text("cpu") + Integer(12) + "tQ" + Integer(first) + Tuple(shape) +
         Tuple(strides) + "\x89}tR";
}

std::string Dictionary(const std::string& items) { return "\x80\x02}(" + items + "u."; }

FileTensors Parse(const std::string& pickle) {
  return ReadTorchPickle(pickle, {{"0", {.offset = 100, .size = 24}}});
}

std::string Zip(const std::map<std::string, std::string>& entries) {
  std::string file;
  std::string directory;
  for (const auto& [name, content] : entries) {
    const std::string sizes =
        Number(content.size(), 4) + Number(content.size(), 4) + Number(name.size(), 2);
    directory += "PK\1\2" + std::string(16, '\0') + sizes;
    directory += std::string(12, '\0') + Number(file.size(), 4) + name;
    file += "PK\3\4" + std::string(14, '\0') + sizes;
    file += Number(3, 2) + name;
    file += "pad" + content;
  }
  return file + directory + "PK\5\6" + std::string(8, '\0') + Number(directory.size(), 4) +
         Number(file.size(), 4) + Number(0, 2);
}

FileTensors ParseFile(const std::string& file, int* reads = nullptr) {
  return ReadTorchFile(file.size(), [&](uint64_t offset, size_t length) {
    EXPECT_LE(offset + length, file.size());
    if (reads != nullptr) ++*reads;
    return file.substr(offset, length);
  });
}

std::string SmallArchive() {
  return Zip({{"m/data.pkl", Dictionary(Text("a") + View(0, {3}, {1}))}, {"m/data/0", "abcdef"}});
}

TEST(TorchPickle, TellsRangesFromStridedViews) {
  const FileTensors tensors = Parse(Dictionary(Text("row") + View(4, {1, 4}, {99, 1}) +
                                               Text("transposed") + View(0, {4, 3}, {1, 4})));
  EXPECT_EQ(tensors.entries, (std::vector<TensorEntry>{{"row", "F16", {1, 4}, 108, 8},
                                                       {"transposed", "F16", {4, 3}, 100, 24}}));
  ASSERT_EQ(tensors.strided.size(), 1U);
  EXPECT_EQ(tensors.strided.at("transposed").strides, (Shape{1, 4}));
}

TEST(TorchPickle, SaysWhatIsWrongWithAValue) {
  using enum ErrorCode;
  const std::vector<std::tuple<std::string, ErrorCode, std::string>> cases = {
      {"cbuiltins\nprint\n)R", kUnsupported, "builtins.print"},
      {Text("builtins") + Text("print") + "\x93", kUnsupported, "builtins.print"},
      {"(ibuiltins\nprint\n", kUnsupported, "operation 0x69"},
      {Integer(1), kInvalid, "a: it is not a tensor"},
      {"}q\0"s + Text("self") + "h\0s"s, kInvalid, "not a tensor"},
      {"h\7", kInvalid, "malformed"},
      {"Nr\xff\xff\xff\xff", kInvalid, "malformed"},
      {"(R", kInvalid, "malformed"},
      {"X\xff\xff\xff\xff", kCorrupt, "truncated"},
      {View(0, {13}, {1}), kCorrupt, "beyond its storage"},
      {View(INT64_MAX, {1}, {1}), kCorrupt, "beyond its storage"},
      {View(0, {2}, {-1}), kInvalid, "not a tensor"},
      {View(0, {2, 2}, {1}), kInvalid, "not a tensor"},
      {View(0, {5}, {int64_t{1} << 62}), kInvalid, "impossible"},
      {View(0, Shape(17, 1), Shape(17, 1)), kInvalid, "more than 16 axes"},
      {View(0, {1 << 20, 1 << 20}, {0, 0}), kExhausted, "it repeats"},
      {View(0, {30 << 20}, {0}) + Text("b") + View(0, {30 << 20}, {0}), kExhausted, "times over"},
      {View(0, {1}, {1}, "7"), kCorrupt, "is missing"},
      {View(0, {1}, {1}) + Text("a") + View(0, {1}, {1}), kInvalid, "twice"},
      {View(0, {1}, {1}) + Text("\xff") + View(0, {1}, {1}), kInvalid, "UTF-8"},
      {View(0, {1}, {1}) + Text(std::string(1025, 'a')) + "N", kExhausted, "over 1024 bytes"},
      {std::string(4'000'000, '('), kExhausted, "operations"},
  };
  for (const auto& [value, code, words] : cases) {
    EXPECT_TRUE(FailsWith(code, words, [&] { Parse(Dictionary(Text("a") + value)); })) << words;
  }
}

TEST(TorchPickle, SurvivesDeepNesting) {
  EXPECT_TRUE(FailsWith(ErrorCode::kInvalid, "not a tensor",
                        [] { Parse(Dictionary(Text("a") + ")" + std::string(200'000, '\x85'))); }));
}

TEST(TorchFile, ReadsManySmallTensorsInAFewRanges) {
  std::map<std::string, std::string> entries;
  std::string items;
  for (int i = 0; i < 1000; ++i) {
    const std::string key = std::to_string(i);
    entries["m/data/" + key] = Number(i, 2);
    items += Text(key) + View(0, {}, {}, key);
  }
  entries["m/data.pkl"] = Dictionary(items);
  const std::string file = Zip(entries);
  int reads = 0;
  const FileTensors tensors = ParseFile(file, &reads);
  ASSERT_EQ(tensors.entries.size(), 1000U);
  for (const TensorEntry& tensor : tensors.entries) {
    ASSERT_EQ(file.substr(tensor.offset, tensor.size), entries["m/data/" + tensor.name]);
  }
  EXPECT_LE(reads, 6);
}

TEST(TorchFile, CallsEveryPrefixOfAFileTruncated) {
  const std::string file = SmallArchive();
  for (size_t size = 4; size < file.size(); ++size) {
    ASSERT_TRUE(FailsWith(ErrorCode::kCorrupt, "truncated", [&] {
      ParseFile(file.substr(0, size));
    })) << size;
  }
}

TEST(TorchFile, NeverPointsOutsideADamagedFile) {
  std::mt19937_64 random(1);
  int refused = 0;
  for (int round = 0; round < 5000; ++round) {
    std::string file = SmallArchive();
    file[random() % file.size()] = static_cast<char>(random());
    try {
      const FileTensors tensors = ParseFile(file);
      if (tensors.strided.empty() && !tensors.entries.empty()) {
        ASSERT_LE(tensors.entries[0].offset + tensors.entries[0].size, file.size());
      }
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 0);
}

}  // namespace
}  // namespace shardd
