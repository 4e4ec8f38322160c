#include "shardd/format/reports.h"

#include <map>

#include "proto/daemon.pb.h"

namespace shardd {

ModelSummary ModelSummary::Of(std::string name, const Digest& id, const Manifest& manifest) {
  ModelSummary summary{.name = std::move(name),
                       .id = id,
                       .origin = manifest.origin,
                       .bytes = BytesOf(manifest.tensors),
                       .shards = manifest.shards.size()};
  std::map<std::string, uint64_t> bytes_of_dtype;
  for (const Tensor& tensor : manifest.tensors) {
    summary.parameters += ElementCount(tensor.shape);
    const uint64_t bytes = bytes_of_dtype[tensor.dtype] += tensor.size;
    if (bytes > bytes_of_dtype[summary.dtype]) summary.dtype = tensor.dtype;
  }
  return summary;
}

ModelSummary ModelSummary::FromProto(const v1::ModelSummary& message) {
  return {.name = message.name(),
          .id = Digest::FromBytes(message.id()),
          .origin = message.origin(),
          .bytes = message.bytes(),
          .parameters = message.parameters(),
          .shards = message.shards(),
          .dtype = message.dtype(),
          .problem = message.problem()};
}

void ModelSummary::ToProto(v1::ModelSummary& message) const {
  message.set_name(name);
  message.set_id(id.Bytes());
  message.set_origin(origin);
  message.set_bytes(bytes);
  message.set_parameters(parameters);
  message.set_shards(shards);
  message.set_dtype(dtype);
  message.set_problem(problem);
}

}  // namespace shardd
