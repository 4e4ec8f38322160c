#include "shardd/format/safetensors.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <tuple>

#include "shardd/base/error.h"
#include "shardd/base/json.h"
#include "shardd/base/size.h"

namespace shardd {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr uint64_t kLengthBytes = 8;
constexpr uint64_t kLargestHeader = 100'000'000;  // The format's own limit.

// Names the things that people most often have in place of weights.
void RefuseLookalikes(std::string_view start) {
  if (start.starts_with("version https://git-lfs")) {
    Fail(ErrorCode::kInvalid, "it is a Git LFS pointer, not weights: run `git lfs pull` there");
  }
  if (start.starts_with("GGUF")) Fail(ErrorCode::kUnsupported, "it is GGUF, not safetensors");
}

bool IsListOfCounts(const Json& list) {
  return list.is_array() && std::ranges::all_of(list, &Json::is_number_unsigned);
}

// The offset of the result counts from the end of the header.
TensorEntry ParseEntry(const std::string& name, const Json& fields) {
  if (!fields.is_object() || !fields.value("dtype", Json()).is_string() ||
      !IsListOfCounts(fields.value("shape", Json())) ||
      !IsListOfCounts(fields.value("data_offsets", Json())) || fields["data_offsets"].size() != 2) {
    Fail(ErrorCode::kInvalid, "it needs a dtype, a shape and two data_offsets");
  }
  TensorEntry entry{.name = name, .dtype = fields["dtype"], .shape = fields["shape"].get<Shape>()};
  entry.offset = fields["data_offsets"][0];
  entry.size = TensorBytes(entry.dtype, entry.shape);
  const uint64_t end = fields["data_offsets"][1];
  if (end < entry.offset || end - entry.offset != entry.size) {
    Fail(ErrorCode::kInvalid, "{} {} takes {} bytes, but its data_offsets are {} and {}",
         entry.dtype, FormatShape(entry.shape), entry.size, entry.offset, end);
  }
  return entry;
}

}  // namespace

std::vector<TensorEntry> ReadSafetensorsHeader(uint64_t file_size, const RangeReader& read) {
  constexpr uint64_t kSniffedBytes = 32;
  if (file_size < kLengthBytes) {
    Fail(ErrorCode::kCorrupt, "it is truncated: it has only {} bytes", file_size);
  }
  const std::string start = read(0, std::min(file_size, kSniffedBytes));
  uint64_t header_size = 0;
  std::memcpy(&header_size, start.data(), kLengthBytes);
  if (header_size > kLargestHeader) {
    RefuseLookalikes(start);
    Fail(ErrorCode::kInvalid, "it is not a safetensors file: its header would be over 100 MB");
  }
  const uint64_t data_start = kLengthBytes + header_size;
  if (data_start > file_size) Fail(ErrorCode::kCorrupt, "it is truncated inside its header");

  std::vector<TensorEntry> tensors;
  const Json header = ParseJsonObject(read(kLengthBytes, header_size), "its header");
  for (const auto& [name, fields] : header.items()) {
    if (name == "__metadata__") continue;
    tensors.push_back(InContext("tensor " + name, [&] { return ParseEntry(name, fields); }));
  }
  std::ranges::stable_sort(tensors, {}, [](const auto& t) { return std::tie(t.offset, t.size); });

  uint64_t end = data_start;
  for (TensorEntry& tensor : tensors) {
    if (tensor.offset != end - data_start) {
      Fail(ErrorCode::kInvalid, "tensor {} overlaps another, or leaves a gap", tensor.name);
    }
    tensor.offset = end;
    end += tensor.size;
    if (end > file_size) {
      Fail(ErrorCode::kCorrupt, "it is truncated: it has {} bytes, and tensor {} ends at byte {}",
           file_size, tensor.name, end);
    }
  }
  if (end != file_size) Fail(ErrorCode::kInvalid, "{} bytes follow its tensors", file_size - end);
  return tensors;
}

std::string LayOutSafetensors(std::span<TensorEntry> tensors) {
  Json header = Json::object();
  uint64_t end = 0;
  for (TensorEntry& tensor : tensors) {
    tensor.offset = end;
    tensor.size = TensorBytes(tensor.dtype, tensor.shape);
    end += tensor.size;
    header[tensor.name] = {
        {"dtype", tensor.dtype}, {"shape", tensor.shape}, {"data_offsets", {tensor.offset, end}}};
  }
  std::string start = std::string(kLengthBytes, '\0') + header.dump();
  start.resize(RoundUp(start.size(), kPageBytes), ' ');
  const uint64_t header_size = start.size() - kLengthBytes;
  std::memcpy(start.data(), &header_size, kLengthBytes);
  for (TensorEntry& tensor : tensors) tensor.offset += start.size();
  return start;
}

}  // namespace shardd
