#include "fuzzer.h"
#include "shardd/format/manifest.h"

namespace shardd {

// Its shards cover its tensors, and it reads back as it is written.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto read = [](std::string_view bytes) { return Manifest::Parse(bytes); };
  return Fuzz(data, size, read, [](const Manifest& manifest) {
    size_t next = 0;
    for (const Shard& shard : manifest.shards) {
      Promise(shard.first == next && shard.count > 0);
      next += shard.count;
    }
    Promise(next == manifest.tensors.size());
    const Manifest again = Manifest::Parse(manifest.Serialize());
    Promise(again.tensors == manifest.tensors && again.shards == manifest.shards);
    Promise(again.ContentDigest() == manifest.ContentDigest());
  });
}

}  // namespace shardd
