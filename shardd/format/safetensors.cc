#include "shardd/format/safetensors.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <optional>
#include <set>
#include <tuple>
#include <unordered_set>
#include <utility>

#include "shardd/base/error.h"
#include "shardd/base/json.h"
#include "shardd/base/json_walk.h"
#include "shardd/base/size.h"

namespace shardd {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr uint64_t kLengthBytes = 8;
constexpr uint64_t kLargestHeader = 100'000'000;  // The format's own limit.

// Collects a header's tensors. Their offsets count from the end of the header.
class HeaderReader {
 public:
  std::vector<TensorEntry> Read(std::string_view header) && {
    WalkJsonObject(header, "its header", [&](const JsonValue& value) {
      if (value.depth == 1) {
        FinishMember();
        StartMember(value);
      } else if (value.depth == 2) {
        StartField(value);
      } else if (list_ != nullptr) {
        if (value.kind != Kind::kCount || value.count > INT64_MAX) FailIncomplete();
        // One too many is enough to be refused.
        if (list_->size() <= kMostAxes) list_->push_back(static_cast<int64_t>(value.count));
      }
    });
    FinishMember();
    std::unordered_set<std::string_view> names(tensors_.size());
    for (const TensorEntry& tensor : tensors_) {
      if (!names.insert(tensor.name).second) FailTwice(tensor.name);
    }
    return std::move(tensors_);
  }

 private:
  using Kind = JsonValue::Kind;

  // Readers differ on which of the two counts, so the file has no one meaning.
  [[noreturn]] static void FailTwice(std::string_view key) {
    Fail(ErrorCode::kInvalid, "its header has the key {:?} twice", key);
  }

  [[noreturn]] void FailIncomplete() const {
    Fail(ErrorCode::kInvalid, "tensor {}: it needs a dtype, a shape and two data_offsets",
         tensor_->name);
  }

  void StartMember(const JsonValue& value) {
    list_ = nullptr;
    keys_.clear();
    offsets_.clear();
    if (value.key == "__metadata__") {
      if (std::exchange(has_metadata_, true)) FailTwice(value.key);
      return;
    }
    CheckTensorName(value.key);
    tensor_ = {.name = std::string(value.key)};
    if (value.kind != Kind::kObject) FailIncomplete();
  }

  void StartField(const JsonValue& value) {
    list_ = nullptr;
    if (!keys_.emplace(value.key).second) FailTwice(value.key);
    if (!tensor_) return;
    if (value.key == "dtype") tensor_->dtype = value.text;
    if (value.key == "shape") list_ = &tensor_->shape;
    if (value.key == "data_offsets") list_ = &offsets_;
    if (list_ != nullptr && value.kind != Kind::kArray) FailIncomplete();
  }

  void FinishMember() {
    if (!tensor_) return;
    TensorEntry& entry = *tensor_;
    if (entry.dtype.empty() || !keys_.contains("shape") || offsets_.size() != 2) FailIncomplete();
    InContext("tensor " + entry.name, [&] {
      entry.offset = offsets_[0];
      entry.size = TensorBytes(entry.dtype, entry.shape);
      if (std::cmp_not_equal(offsets_[1] - offsets_[0], entry.size)) {
        Fail(ErrorCode::kInvalid, "{} {} takes {} bytes, but its data_offsets are {} and {}",
             entry.dtype, FormatShape(entry.shape), entry.size, offsets_[0], offsets_[1]);
      }
    });
    tensors_.push_back(std::move(entry));
    tensor_.reset();
  }

  std::vector<TensorEntry> tensors_;
  bool has_metadata_ = false;
  // The member that is being read. The metadata is no tensor.
  std::optional<TensorEntry> tensor_;
  std::set<std::string, std::less<>> keys_;
  std::vector<int64_t> offsets_;
  std::vector<int64_t>* list_ = nullptr;  // Where the numbers of the open array go.
};

}  // namespace

void RefuseLookalikes(std::string_view start) {
  if (start.starts_with("version https://git-lfs")) {
    Fail(ErrorCode::kInvalid, "it is a Git LFS pointer, not weights: run `git lfs pull` there");
  }
  if (start.starts_with("GGUF"))
    Fail(ErrorCode::kUnsupported, "it is GGUF, whatever its name says");
}

void CheckTensorName(std::string_view name) {
  constexpr size_t kLongest = 1024;
  if (name.size() > kLongest) {
    Fail(ErrorCode::kExhausted, "the tensor name {:?}... is over {} bytes", name.substr(0, 60),
         kLongest);
  }
}

std::vector<TensorEntry> ReadSafetensorsHeader(uint64_t file_size, const RangeReader& read) {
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

  std::vector<TensorEntry> tensors = HeaderReader().Read(read(kLengthBytes, header_size));
  const auto place = [](const TensorEntry& t) { return std::tie(t.offset, t.size, t.name); };
  if (!std::ranges::is_sorted(tensors, {}, place)) std::ranges::sort(tensors, {}, place);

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
  Json header = {{"__metadata__", {{"format", "pt"}}}};  // Older transformers insist on it.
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
