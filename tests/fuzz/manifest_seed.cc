// Prints a small manifest for the fuzzer to start from.
#include <iostream>

#include "shardd/format/manifest.h"

int main() {
  using shardd::Digest;
  shardd::Manifest manifest;
  manifest.origin = "organisation/model";
  manifest.files.push_back({.name = "config.json", .object = Digest::Of("{}"), .size = 2});
  for (const char* name :
       {"lm_head.weight", "layers.0.up", "layers.0.down", "layers.1.experts.0.w"}) {
    shardd::Tensor& tensor = manifest.tensors.emplace_back();
    tensor.name = name;
    tensor.dtype = "BF16";
    tensor.shape = {2, 3};
    tensor.size = 12;
    tensor.offset = 4096 * manifest.tensors.size();
    tensor.digest = Digest::Of(name);
    tensor.object = Digest::Of(std::string_view(name).substr(0, 2));
  }
  manifest.GroupIntoShards();
  std::cout << manifest.Serialize();
}
