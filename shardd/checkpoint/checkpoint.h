#pragma once

#include <map>
#include <string>
#include <vector>

#include "shardd/checkpoint/source.h"
#include "shardd/format/manifest.h"

namespace shardd {

// What a checkpoint holds, learned from its small files and its headers. No weights are read.
struct Checkpoint {
  static Checkpoint Read(const Source& source);

  // The name of the file that holds one of the manifest's tensors.
  const std::string& FileOf(const Tensor& tensor) const { return weight_files.at(tensor.object); }

  // Tensors have no digests yet, and their objects are keys of `weight_files`.
  Manifest manifest;
  std::map<Digest, std::string> weight_files;
  std::map<std::string, std::string> small_files;
};

// The names of the files that Checkpoint::Read needs. It reads only the index, if there is one.
std::vector<std::string> CheckpointFiles(const Source& source);

}  // namespace shardd
