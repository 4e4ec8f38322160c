#include <sys/mman.h>
#include <unistd.h>

#include "fuzzer.h"
#include "shardd/checkpoint/torch_file.h"

namespace shardd {
namespace {

constexpr uint64_t kStorageBytes = 1 << 16;

File MakeStorage() {
  File file(Descriptor(memfd_create("storage", MFD_CLOEXEC)), "the storage");
  Promise(ftruncate(file.descriptor(), kStorageBytes) == 0);
  return file;
}

// All of them are the one file.
ZipEntries MakeStorages() {
  ZipEntries storages;
  for (int key = 0; key < 10; ++key) storages[std::to_string(key)] = {0, kStorageBytes};
  return storages;
}

}  // namespace

// Every tensor can be read from its storage, and has the size that it claims.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const File file = MakeStorage();
  static const ZipEntries storages = MakeStorages();
  const auto read = [](std::string_view pickle) { return ReadTorchPickle(pickle, storages); };
  return Fuzz(data, size, read, [](const FileTensors& tensors) {
    for (const TensorEntry& tensor : tensors.entries) {
      const auto layout = tensors.strided.find(tensor.name);
      if (layout == tensors.strided.end()) {
        Promise(IsInside(tensor.offset, tensor.size, kStorageBytes));
      } else if (tensor.size <= kStorageBytes) {
        uint64_t received = 0;
        ReadStrided(file, tensor.offset, layout->second,
                    [&](std::span<const std::byte> slab) { received += slab.size(); });
        Promise(received == tensor.size);
      }
    }
  });
}

}  // namespace shardd
