#include "fuzzer.h"
#include "shardd/checkpoint/torch_file.h"

namespace shardd {

// Every tensor of a whole .bin file lies inside it.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto read = [](std::string_view file) {
    return ReadTorchFile(file.size(), ReaderOf(file));
  };
  return Fuzz(data, size, read, [&](const FileTensors& tensors) {
    for (const TensorEntry& tensor : tensors.entries) {
      const auto layout = tensors.strided.find(tensor.name);
      const uint64_t reach = layout == tensors.strided.end()
                                 ? tensor.size
                                 : layout->second.Reach() * layout->second.element_bytes;
      Promise(IsInside(tensor.offset, reach, size));
    }
  });
}

}  // namespace shardd
