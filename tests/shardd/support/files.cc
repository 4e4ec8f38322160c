#include "tests/shardd/support/files.h"

#include <gtest/gtest.h>

#include <cstring>
#include <format>
#include <fstream>
#include <random>

#include "shardd/base/mapping.h"
#include "shardd/store/import.h"

namespace shardd {

Scratch::Scratch() : folder_(FileSystem::Real(), testing::TempDir()) {}

void WriteFile(const Path& path, std::string_view content) {
  create_directories(path.parent_path());
  std::ofstream file(path, std::ios::binary);
  ASSERT_TRUE(file << content << std::flush) << path;
}

void FlipByte(const Path& path, uint64_t offset) {
  std::string content = ReadFile(path);
  content.at(offset) ^= 1;
  WriteFile(path, content);
}

std::string RandomBytes(uint64_t seed, size_t size) {
  std::mt19937_64 random(seed);
  std::string bytes(RoundUp(size, sizeof(uint64_t)), '\0');
  for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
    const uint64_t word = random();
    std::memcpy(&bytes[at], &word, sizeof word);
  }
  bytes.resize(size);
  return bytes;
}

Weights RandomWeights(uint64_t seed, int layers, size_t tensor_bytes) {
  std::mt19937_64 seeds(seed);
  Weights weights;
  for (int layer = 0; layer < layers; ++layer) {
    weights[std::format("layers.{}.bias", layer)] = RandomBytes(seeds(), 1001);
    weights[std::format("layers.{}.weight", layer)] = RandomBytes(seeds(), tensor_bytes);
  }
  return weights;
}

std::string SafetensorsOf(const Weights& weights) {
  std::string header = R"({"__metadata__":{"format":"pt"})";
  std::string data;
  for (const auto& [name, bytes] : weights) {
    header += std::format(R"(,"{}":{{"dtype":"U8","shape":[{}],"data_offsets":[{},{}]}})", name,
                          bytes.size(), data.size(), data.size() + bytes.size());
    data += bytes;
  }
  header += '}';
  const uint64_t size = header.size();
  return std::string(reinterpret_cast<const char*>(&size), sizeof size) + header + data;
}

Path WriteCheckpoint(const Path& folder, const Weights& weights, int files) {
  WriteFile(folder / "config.json", "{}");
  if (files == 1) {
    WriteFile(folder / "model.safetensors", SafetensorsOf(weights));
    return folder;
  }
  std::map<std::string, Weights> parts;
  std::string entries;
  for (int count = 0; const auto& [name, bytes] : weights) {
    const std::string file = std::format("model-{}.safetensors", count++ % files);
    parts[file][name] = bytes;
    entries += std::format(R"({}"{}":"{}")", entries.empty() ? "" : ",", name, file);
  }
  for (const auto& [file, part] : parts) WriteFile(folder / file, SafetensorsOf(part));
  WriteFile(folder / "model.safetensors.index.json", R"({"weight_map":{)" + entries + "}}");
  return folder;
}

std::shared_ptr<const Model> AddModel(const Store& store, const std::string& name,
                                      const Weights& weights) {
  const Scratch scratch;
  const Path checkpoint = WriteCheckpoint(scratch / "checkpoint", weights);
  return Model::InStore(
      store, Digest::FromBytes(ImportFolder(store, checkpoint, {.name = name}).model().id()));
}

Weights ReadWeights(const Model& model) {
  for (const SmallFile& file : model.manifest().files) model.ReadSmallFile(file);
  Weights weights;
  for (uint32_t index = 0; const Tensor& tensor : model.manifest().tensors) {
    const Extent extent = Extent::Around(tensor, {.tensor = index++, .length = tensor.size});
    const Mapping room = Mapping::Anonymous(extent.file_length + kPageBytes);
    const std::span<const std::byte> bytes =
        model.Read(extent, room.bytes().first(extent.file_length), &File::ReadUpTo);
    weights[tensor.name] = {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
  }
  return weights;
}

}  // namespace shardd
