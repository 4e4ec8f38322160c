#include "shardd/format/manifest.h"

#include <algorithm>
#include <unordered_map>

#include "proto/manifest.pb.h"
#include "shardd/base/error.h"
#include "shardd/format/sharding.h"

namespace shardd {
namespace {

Tensor TensorFromProto(v1::Tensor& message, const std::vector<Digest>& objects) {
  constexpr uint64_t kLargestOffset = uint64_t{1} << 60;
  if (message.offset() > kLargestOffset || message.object() >= objects.size()) {
    Fail(ErrorCode::kInvalid, "its object or its offset is impossible");
  }
  Tensor tensor;
  tensor.dtype = message.dtype();
  tensor.shape.assign(message.shape().begin(), message.shape().end());
  tensor.offset = message.offset();
  tensor.size = TensorBytes(tensor.dtype, tensor.shape);
  tensor.digest = Digest::FromBytes(message.digest());
  tensor.object = objects[message.object()];
  tensor.name = std::move(*message.mutable_name());
  return tensor;
}

void TensorToProto(const Tensor& tensor, uint32_t object, v1::Tensor& message) {
  message.set_name(tensor.name);
  message.set_dtype(tensor.dtype);
  message.mutable_shape()->Assign(tensor.shape.begin(), tensor.shape.end());
  message.set_offset(tensor.offset);
  message.set_digest(tensor.digest.Bytes());
  message.set_object(object);
}

Object ObjectFromProto(const v1::Object& message) {
  if (!v1::Object::Link_IsValid(message.link())) {
    Fail(ErrorCode::kUnsupported, "it has an unknown kind of link");
  }
  return {.size = message.size(),
          .link = static_cast<Object::Link>(message.link()),
          .linked_from = message.linked_from(),
          .compressed = message.compressed()};
}

SmallFile FileFromProto(const v1::SmallFile& message) {
  const std::string& name = message.name();
  // Export writes it under this name.
  if (name.empty() || name.starts_with('.') || name.contains('/') || name.contains('\0')) {
    Fail(ErrorCode::kInvalid, "{:?} cannot name a file", name);
  }
  return {.name = name, .object = Digest::FromBytes(message.object()), .size = message.size()};
}

}  // namespace

Manifest Manifest::Parse(std::string_view bytes) {
  google::protobuf::Arena arena;
  v1::Manifest& message = *google::protobuf::Arena::Create<v1::Manifest>(&arena);
  if (!message.ParseFromString(bytes)) Fail(ErrorCode::kInvalid, "it is not a manifest");

  Manifest manifest{.origin = message.origin(),
                    .checksums = Digest::FromBytes(message.checksums())};
  for (const v1::SmallFile& file : message.files()) manifest.files.push_back(FileFromProto(file));
  std::vector<Digest> objects;
  for (const v1::Object& object : message.objects()) {
    manifest.objects[objects.emplace_back(Digest::FromBytes(object.name()))] =
        ObjectFromProto(object);
  }
  size_t count = 0;
  for (const v1::Shard& shard : message.shards()) {
    if (shard.tensors().empty()) Fail(ErrorCode::kInvalid, "shard {} is empty", shard.name());
    manifest.shards.push_back(
        {.name = shard.name(), .first = count, .count = static_cast<size_t>(shard.tensors_size())});
    count += shard.tensors_size();
  }
  manifest.tensors.reserve(count);
  for (v1::Shard& shard : *message.mutable_shards()) {
    for (v1::Tensor& tensor : *shard.mutable_tensors()) {
      manifest.tensors.push_back(
          InContext(tensor.name(), [&] { return TensorFromProto(tensor, objects); }));
    }
  }
  return manifest;
}

std::string Manifest::Serialize() const {
  v1::Manifest message;
  message.set_origin(origin);
  message.set_checksums(checksums.Bytes());
  for (const SmallFile& file : files) {
    v1::SmallFile& added = *message.add_files();
    added.set_name(file.name);
    added.set_object(file.object.Bytes());
    added.set_size(file.size);
  }
  std::map<Digest, uint32_t> numbers;
  const auto number_of = [&](const Digest& name) {
    const auto [entry, is_new] = numbers.emplace(name, numbers.size());
    if (is_new) {
      const Object object = objects.contains(name) ? objects.at(name) : Object();
      v1::Object& added = *message.add_objects();
      added.set_name(name.Bytes());
      added.set_size(object.size);
      added.set_link(static_cast<v1::Object::Link>(object.link));
      added.set_linked_from(object.linked_from);
      added.set_compressed(object.compressed);
    }
    return entry->second;
  };

  // Messages that are written end to end read as one, so only a shard is in memory twice.
  std::string bytes;
  v1::Manifest part;
  for (const Shard& shard : shards) {
    part.Clear();
    v1::Shard& added = *part.add_shards();
    added.set_name(shard.name);
    for (const Tensor& tensor : TensorsOf(shard)) {
      TensorToProto(tensor, number_of(tensor.object), *added.add_tensors());
    }
    bytes += part.SerializeAsString();
  }
  return bytes += message.SerializeAsString();
}

void Manifest::GroupIntoShards() {
  std::unordered_map<std::string_view, std::vector<Tensor*>> groups;
  for (Tensor& tensor : tensors) groups[ShardOf(tensor.name)].push_back(&tensor);
  std::vector<std::pair<std::string, std::vector<Tensor*>>> ordered(
      std::move_iterator(groups.begin()), std::move_iterator(groups.end()));
  std::ranges::sort(ordered, &NaturalLess,
                    [](auto& group) { return std::string_view(group.first); });

  std::vector<Tensor> sorted;
  sorted.reserve(tensors.size());
  shards.clear();
  for (auto& [name, group] : ordered) {
    std::ranges::sort(group, {}, &Tensor::name);
    shards.push_back({.name = std::move(name), .first = sorted.size(), .count = group.size()});
    for (Tensor* tensor : group) sorted.push_back(std::move(*tensor));
  }
  tensors = std::move(sorted);
}

Digest Manifest::ContentDigest() const {
  Hasher hasher;
  hasher.Add(DigestOf(tensors).Bytes());
  for (const SmallFile& file : files) hasher.Add(file.object.Bytes() + file.name + '\0');
  return hasher.Finish();
}

std::vector<Digest> Manifest::AllObjects() const {
  std::vector<Digest> all = {checksums};
  for (const SmallFile& file : files) all.push_back(file.object);
  for (const auto& [name, object] : objects) all.push_back(name);
  return all;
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
