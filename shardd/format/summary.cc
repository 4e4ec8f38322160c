#include "shardd/format/summary.h"

#include <map>

namespace shardd {

v1::ModelSummary Summarize(const std::string& name, const Digest& id, const Manifest& manifest) {
  v1::ModelSummary summary;
  summary.set_name(name);
  summary.set_id(id.Bytes());
  summary.set_origin(manifest.origin);
  summary.set_bytes(BytesOf(manifest.tensors));
  summary.set_shards(manifest.shards.size());
  std::map<std::string, uint64_t> bytes_of_dtype;
  for (const Tensor& tensor : manifest.tensors) {
    summary.set_parameters(summary.parameters() + ElementCount(tensor.shape));
    const uint64_t bytes = bytes_of_dtype[tensor.dtype] += tensor.size;
    if (bytes > bytes_of_dtype[summary.dtype()]) summary.set_dtype(tensor.dtype);
  }
  return summary;
}

}  // namespace shardd
