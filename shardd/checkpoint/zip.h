// Where the entries of a zip archive are. It unpacks nothing: an entry is used where it lies.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "shardd/format/safetensors.h"

namespace shardd {

struct ZipEntry {
  uint64_t offset = 0;  // Of its content in the archive.
  uint64_t size = 0;
};

using ZipEntries = std::map<std::string, ZipEntry, std::less<>>;

// Reads zip64 too. It refuses entries that are compressed or encrypted, and a directory of more
// than 64 MiB. Every entry that it returns lies inside the file.
ZipEntries ReadZipEntries(uint64_t file_size, const RangeReader& read);

}  // namespace shardd
