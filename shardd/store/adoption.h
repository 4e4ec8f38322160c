// How a source file can become an object as it is, with no byte rewritten and neither side put at
// risk.
#pragma once

#include <cstdint>
#include <expected>
#include <string>

#include "shardd/store/store.h"

namespace shardd {

// The values are those of ImportRequest.Mode in proto/store.proto.
enum class ImportMode : uint8_t { kAuto, kLink, kCopy, kMove };

enum class Adoption : uint8_t {
  kReflink,
  kHubBlob,    // A hard link to a file that nobody rewrites.
  kPlainLink,  // A hard link that the user asked for.
  kMove,       // A hard link, whose other name is then removed.
  kDownload,
};

// Finds out by trying, in `scratch`, which is on the store's file system. The alternative is the
// reason why the file must be copied.
std::expected<Adoption, std::string> ChooseAdoption(const Store& store, const Path& scratch,
                                                    const Path& file, ImportMode mode);

// Makes `to` the durable object. It changes neither the content nor the mode of a user's file.
void Adopt(const Store& store, Adoption adoption, const Path& file, const Path& to);

}  // namespace shardd
