#include "fuzzer.h"

namespace shardd {

// The tensors lie end to end, up to the end of the file.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto read = [](std::string_view file) {
    return ReadSafetensorsHeader(file.size(), ReaderOf(file));
  };
  return Fuzz(data, size, read, [&](const std::vector<TensorEntry>& tensors) {
    uint64_t end = tensors.empty() ? size : tensors.front().offset;
    for (const TensorEntry& tensor : tensors) {
      Promise(tensor.offset == end && IsInside(tensor.offset, tensor.size, size));
      Promise(tensor.size == TensorBytes(tensor.dtype, tensor.shape));
      end += tensor.size;
    }
    Promise(end == size);
  });
}

}  // namespace shardd
