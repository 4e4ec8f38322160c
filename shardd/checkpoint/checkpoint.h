#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "shardd/checkpoint/folder.h"
#include "shardd/checkpoint/strided.h"
#include "shardd/format/manifest.h"

namespace shardd {

// Hears a tensor's bytes in order: where a piece starts in the tensor, and the piece. All but the
// last are whole checksum blocks.
using PieceListener = std::function<void(uint64_t offset, std::span<const std::byte> piece)>;

// Reads the `size` bytes at `offset`, with little memory.
void ReadInPieces(const File& file, uint64_t offset, uint64_t size, const PieceListener& listener);

// What a checkpoint holds, learned from its small files and its headers. No weights are read.
struct Checkpoint {
  static Checkpoint Read(const Source& source);
  // The small files come from `config_from`, if it is not null. Otherwise an AirLLM split that has
  // none takes them from the folder above it.
  static Checkpoint Read(const Folder& folder, const Source* config_from = nullptr);

  // Whether a tensor is one range of its file, in row-major order.
  bool IsContiguous(const Tensor& tensor) const;
  // Gives any tensor in row-major order. `file` is the one that holds it.
  void ReadTensor(const File& file, const Tensor& tensor, const PieceListener& listener) const;

  // The name of the file that holds one of the manifest's tensors.
  const std::string& FileOf(const Tensor& tensor) const { return weight_files.at(tensor.object); }

  // Tensors have no digests yet, and their objects are keys of `weight_files`.
  Manifest manifest;
  std::map<Digest, std::string> weight_files;
  std::map<std::string, std::string> small_files;
  // The weight files that also hold tensors which are not the model's.
  std::set<std::string> partly_used;
  // What the user should know about a checkpoint that is good enough to import.
  std::vector<std::string> warnings;
  // By name, the tensors that are not contiguous.
  std::map<std::string, StridedLayout> strided;
};

// The names of the files that Checkpoint::Read needs. It reads only the index, if there is one.
std::vector<std::string> CheckpointFiles(const Source& source);

}  // namespace shardd
