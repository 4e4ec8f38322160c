// The files of torch.save: a zip archive that holds a pickle, and an entry for each storage. A
// tensor is a view of a storage, so tensors may overlap.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "shardd/checkpoint/strided.h"
#include "shardd/checkpoint/zip.h"
#include "shardd/format/safetensors.h"

namespace shardd {

struct FileTensors {
  // An offset is that of the tensor's first element.
  std::vector<TensorEntry> entries;
  // By name, those that are not one range of the file.
  std::map<std::string, StridedLayout> strided;
};

// Reads no weights and runs nothing. The file must hold a dictionary from names to tensors.
FileTensors ReadTorchFile(uint64_t file_size, const RangeReader& read);

// The same, from the archive's pickle. `storages` has the entries under data/, by their keys.
FileTensors ReadTorchPickle(std::string_view bytes, const ZipEntries& storages);

}  // namespace shardd
