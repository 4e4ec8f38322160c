#include "shardd/format/manifest.h"

#include <algorithm>
#include <map>

#include "proto/manifest.pb.h"
#include "shardd/base/error.h"
#include "shardd/format/sharding.h"

namespace shardd {
namespace {

Tensor TensorFromProto(const v1::Tensor& message) {
  constexpr uint64_t kLargestOffset = uint64_t{1} << 60;
  Tensor tensor;
  tensor.name = message.name();
  tensor.dtype = message.dtype();
  tensor.shape.assign(message.shape().begin(), message.shape().end());
  tensor.offset = message.offset();
  tensor.size = TensorBytes(tensor.dtype, tensor.shape);
  tensor.digest = Digest::FromBytes(message.digest());
  tensor.object = Digest::FromBytes(message.object());
  if (tensor.offset > kLargestOffset) Fail(ErrorCode::kInvalid, "its offset is impossible");
  return tensor;
}

void TensorToProto(const Tensor& tensor, v1::Tensor& message) {
  message.set_name(tensor.name);
  message.set_dtype(tensor.dtype);
  message.mutable_shape()->Assign(tensor.shape.begin(), tensor.shape.end());
  message.set_offset(tensor.offset);
  message.set_digest(tensor.digest.Bytes());
  message.set_object(tensor.object.Bytes());
}

}  // namespace

Manifest Manifest::Parse(std::string_view bytes) {
  v1::Manifest message;
  if (!message.ParseFromString(bytes)) Fail(ErrorCode::kInvalid, "it is not a manifest");
  return FromProto(message);
}

Manifest Manifest::FromProto(const v1::Manifest& message) {
  Manifest manifest;
  manifest.origin = message.origin();
  manifest.checksums = Digest::FromBytes(message.checksums());
  for (const v1::SmallFile& file : message.files()) {
    manifest.files.push_back(
        {.name = file.name(), .object = Digest::FromBytes(file.object()), .size = file.size()});
  }
  for (const v1::Shard& shard : message.shards()) {
    if (shard.tensors().empty()) Fail(ErrorCode::kInvalid, "shard {} is empty", shard.name());
    manifest.shards.push_back({.name = shard.name(),
                               .first = manifest.tensors.size(),
                               .count = static_cast<size_t>(shard.tensors_size())});
    for (const v1::Tensor& tensor : shard.tensors()) {
      manifest.tensors.push_back(InContext(tensor.name(), [&] { return TensorFromProto(tensor); }));
    }
  }
  return manifest;
}

std::string Manifest::Serialize() const {
  v1::Manifest message;
  ToProto(message);
  return message.SerializeAsString();
}

void Manifest::ToProto(v1::Manifest& message) const {
  message.set_origin(origin);
  message.set_checksums(checksums.Bytes());
  for (const SmallFile& file : files) {
    v1::SmallFile& added = *message.add_files();
    added.set_name(file.name);
    added.set_object(file.object.Bytes());
    added.set_size(file.size);
  }
  for (const Shard& shard : shards) {
    v1::Shard& added = *message.add_shards();
    added.set_name(shard.name);
    for (const Tensor& tensor : TensorsOf(shard)) TensorToProto(tensor, *added.add_tensors());
  }
}

void Manifest::GroupIntoShards() {
  std::map<std::string, std::vector<Tensor>, decltype(&NaturalLess)> groups(&NaturalLess);
  for (Tensor& tensor : tensors) {
    std::vector<Tensor>& group = groups[std::string(ShardOf(tensor.name))];
    group.push_back(std::move(tensor));
  }
  tensors.clear();
  shards.clear();
  for (auto& [name, group] : groups) {
    std::ranges::sort(group, {}, &Tensor::name);
    shards.push_back({.name = name, .first = tensors.size(), .count = group.size()});
    std::ranges::move(group, std::back_inserter(tensors));
  }
}

Digest Manifest::ContentDigest() const {
  Hasher hasher;
  hasher.Add(DigestOf(tensors).Bytes());
  for (const SmallFile& file : files) hasher.Add(file.object.Bytes() + file.name + '\0');
  return hasher.Finish();
}

Digest DigestOf(std::span<const Tensor> tensors) {
  Hasher hasher;
  for (const Tensor& tensor : tensors) {
    hasher.Add(std::format("{}:{} {} {} {}\n", tensor.name.size(), tensor.name, tensor.dtype,
                           FormatShape(tensor.shape), tensor.digest.Hex()));
  }
  return hasher.Finish();
}

uint64_t BytesOf(std::span<const Tensor> tensors) {
  uint64_t bytes = 0;
  for (const Tensor& tensor : tensors) bytes += tensor.size;
  return bytes;
}

}  // namespace shardd
