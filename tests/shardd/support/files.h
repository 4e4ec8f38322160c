// Real files for tests to work on, and to damage.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "shardd/base/file_system.h"
#include "shardd/store/model.h"

namespace shardd {

class Scratch {
 public:
  Scratch();
  Path operator/(const Path& name) const { return folder_.path() / name; }

 private:
  TemporaryFolder folder_;
};

// Also makes the folders above it.
void WriteFile(const Path& path, std::string_view content);
void FlipByte(const Path& path, uint64_t offset);

std::string RandomBytes(uint64_t seed, size_t size);

// The bytes of U8 tensors, by name.
using Weights = std::map<std::string, std::string>;

// Two tensors for each layer, which start on neither a block nor a page.
Weights RandomWeights(uint64_t seed, int layers, size_t tensor_bytes);

std::string SafetensorsOf(const Weights& weights);
// A checkpoint with a config. With several files it has an index, and each layer is split up.
Path WriteCheckpoint(const Path& folder, const Weights& weights, int files = 1);

// Imports `weights` as a model, by way of a checkpoint that is then removed.
std::shared_ptr<const Model> AddModel(const Store& store, const std::string& name,
                                      const Weights& weights);
// Every tensor and small file is checked as it is read.
Weights ReadWeights(const Model& model);

}  // namespace shardd
