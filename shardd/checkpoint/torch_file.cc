#include "shardd/checkpoint/torch_file.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <span>
#include <unordered_set>

#include "shardd/base/error.h"
#include "shardd/base/size.h"
#include "shardd/base/utf8.h"
#include "shardd/checkpoint/pickle.h"

namespace shardd {
namespace {

using Kind = PickleValue::Kind;
using Items = std::span<const PickleValue* const>;

constexpr uint64_t kLargestPickle = 64 * kMiB;
// A view can repeat its storage without end. Real ones that repeat are small, like position ids.
constexpr uint64_t kMostRepeatedBytes = 64 * kMiB;
constexpr uint64_t kMostUsesOfStorages = 64;

struct TorchType {
  std::string_view name;  // In the module torch: a class of storage or, for newer types, a dtype.
  std::string_view dtype;
  uint64_t bytes;
};

constexpr auto kTypes = std::to_array<TorchType>({
    {"BFloat16Storage", "BF16", 2},
    {"HalfStorage", "F16", 2},
    {"FloatStorage", "F32", 4},
    {"DoubleStorage", "F64", 8},
    {"ComplexFloatStorage", "C64", 8},
    {"BoolStorage", "BOOL", 1},
    {"ByteStorage", "U8", 1},
    {"CharStorage", "I8", 1},
    {"ShortStorage", "I16", 2},
    {"IntStorage", "I32", 4},
    {"LongStorage", "I64", 8},
    {"uint16", "U16", 2},
    {"uint32", "U32", 4},
    {"uint64", "U64", 8},
    {"float8_e4m3fn", "F8_E4M3", 1},
    {"float8_e4m3fnuz", "F8_E4M3FNUZ", 1},
    {"float8_e5m2", "F8_E5M2", 1},
    {"float8_e5m2fnuz", "F8_E5M2FNUZ", 1},
    {"float8_e8m0fnu", "F8_E8M0", 1},
    {"float4_e2m1fn_x2", "F4", 1},
});

const TorchType* FindType(const PickleValue& value) {
  const auto* type = std::ranges::find_if(
      kTypes, [&](const TorchType& known) { return value.IsGlobal("torch", known.name); });
  return type == kTypes.end() ? nullptr : type;
}

bool RebuildsParameter(const PickleValue& function) {
  return function.IsGlobal("torch._utils", "_rebuild_parameter") ||
         function.IsGlobal("torch._utils", "_rebuild_parameter_with_state");
}

bool RebuildsTensor(const PickleValue& function) {
  return function.IsGlobal("torch._utils", "_rebuild_tensor_v2") ||
         function.IsGlobal("torch._utils", "_rebuild_tensor_v3");
}

void CheckGlobal(const PickleValue& global) {
  if (FindType(global) != nullptr || RebuildsTensor(global) || RebuildsParameter(global) ||
      global.IsGlobal("collections", "OrderedDict") || global.IsGlobal("torch", "Tensor") ||
      global.IsGlobal("torch.storage", "UntypedStorage") ||
      global.IsGlobal("torch._tensor", "_rebuild_from_type_v2")) {
    return;
  }
  Fail(ErrorCode::kUnsupported,
       "its pickle names {:?}, and only tensors that safetensors could hold are read",
       std::format("{}.{}", global.module.substr(0, 60), global.text.substr(0, 60)));
}

void Require(bool holds) {
  if (!holds) Fail(ErrorCode::kInvalid, "it is not a tensor");
}

Items TupleOf(const PickleValue& value, size_t least) {
  Require(value.kind == Kind::kTuple && value.items.size() >= least);
  return value.items;
}

int64_t CountOf(const PickleValue* value) {
  Require(value->kind == Kind::kInteger && value->number >= 0);
  return value->number;
}

Shape CountsOf(const PickleValue& value) {
  return TupleOf(value, 0) | std::views::take(kMostAxes + 1) | std::views::transform(CountOf) |
         std::ranges::to<Shape>();
}

// The arguments of a call that rebuilds a tensor.
struct View {
  const PickleValue* storage_key = nullptr;
  const TorchType* type = nullptr;
  uint64_t first = 0;
  StridedLayout layout;
};

View ViewOf(const PickleValue* value) {
  Require(value->kind == Kind::kCall);
  if (RebuildsParameter(*value->function)) value = TupleOf(*value->argument, 1)[0];
  Require(value->kind == Kind::kCall);
  const PickleValue* function = value->function;
  Items arguments = value->argument->items;
  if (function->IsGlobal("torch._tensor", "_rebuild_from_type_v2")) {  // It has attributes.
    Require(arguments.size() == 4);
    function = arguments[0];
    arguments = TupleOf(*arguments[2], 0);
  }
  Require(RebuildsTensor(*function));

  // (storage, offset, shape, strides, requires_grad, hooks, dtype in v3 only, optional flags)
  const bool has_dtype = function->text.ends_with("v3");
  const size_t flags = has_dtype ? 7 : 6;
  Require(arguments.size() >= flags && arguments[0]->kind == Kind::kPersistentId);
  if (arguments.size() > flags && !arguments[flags]->items.empty()) {
    Fail(ErrorCode::kUnsupported, "it is a negated or conjugated view: save a clone of it");
  }
  // ("storage", class, key, device, size)
  const Items storage = TupleOf(*arguments[0]->argument, 5);
  const TorchType* type = FindType(has_dtype ? *arguments[6] : *storage[1]);
  Require(type != nullptr && storage[2]->kind == Kind::kText);
  View view{.storage_key = storage[2],
            .type = type,
            .first = static_cast<uint64_t>(CountOf(arguments[1])),
            .layout = {CountsOf(*arguments[2]), CountsOf(*arguments[3]), type->bytes}};
  Require(view.layout.shape.size() == view.layout.strides.size());
  return view;
}

void AddTensor(const std::string& name, View view, const ZipEntries& storages,
               FileTensors& tensors) {
  const std::string_view key = view.storage_key->text.substr(0, 60);
  const auto storage = storages.find(key);
  if (storage == storages.end() || key != view.storage_key->text) {
    Fail(ErrorCode::kCorrupt, "its storage {:?} is missing", key);
  }
  const uint64_t reach = view.layout.Reach();
  const uint64_t room = storage->second.size / view.type->bytes;
  if (reach == 0) view.first = 0;
  if (view.first > room || reach > room - view.first) {
    Fail(ErrorCode::kCorrupt, "it ends beyond its storage of {} bytes", storage->second.size);
  }
  TensorEntry entry{.name = name,
                    .dtype = std::string(view.type->dtype),
                    .shape = view.layout.shape,
                    .offset = storage->second.offset + (view.first * view.type->bytes)};
  if (entry.dtype == "F4") {  // PyTorch counts pairs, and safetensors counts elements.
    if (entry.shape.empty()) entry.shape = {1};
    entry.shape.back() = 2 * static_cast<int64_t>(ElementCount({&entry.shape.back(), 1}));
  }
  entry.size = TensorBytes(entry.dtype, entry.shape);
  if (entry.size > (reach * view.type->bytes) + kMostRepeatedBytes) {
    Fail(ErrorCode::kExhausted, "it repeats {} to fill {}, and the limit is {} more",
         FormatSize(reach * view.type->bytes), FormatSize(entry.size),
         FormatSize(kMostRepeatedBytes));
  }
  if (!view.layout.IsRowMajor()) tensors.strided[name] = std::move(view.layout);
  tensors.entries.push_back(std::move(entry));
}

Items ItemsOfDictionary(const PickleValue& root) {
  const bool is_ordered = root.kind == Kind::kCall && root.argument->items.empty() &&
                          root.function->IsGlobal("collections", "OrderedDict");
  if (root.kind != Kind::kDict && !is_ordered) {
    Fail(ErrorCode::kInvalid, "it does not hold a dictionary of tensors");
  }
  return root.items;
}

void CheckIsZip(std::string_view start) {
  if (start.starts_with("PK\3\4")) return;
  RefuseLookalikes(start);
  if (start.starts_with('\x80')) {
    Fail(ErrorCode::kUnsupported,
         "it is a plain pickle, as PyTorch wrote before 1.6: load it and save it again");
  }
  Fail(ErrorCode::kInvalid, "it is not a file of torch.save");
}

}  // namespace

FileTensors ReadTorchPickle(std::string_view bytes, const ZipEntries& storages) {
  const Pickle pickle(bytes, CheckGlobal);
  uint64_t allowed = kMostRepeatedBytes;
  for (const ZipEntry& storage : storages | std::views::values) {
    allowed += kMostUsesOfStorages * storage.size;
  }
  FileTensors tensors;
  std::unordered_set<std::string_view> names;
  const Items items = ItemsOfDictionary(pickle.root());
  for (size_t i = 0; i < items.size(); i += 2) {
    if (items[i]->kind != Kind::kText) Fail(ErrorCode::kInvalid, "one of its keys is not a name");
    CheckTensorName(items[i]->text);
    const std::string name = CheckUtf8(std::string(items[i]->text), "the tensor name");
    if (!names.insert(items[i]->text).second) {
      Fail(ErrorCode::kInvalid, "it has the key {:?} twice", name);
    }
    if (name == "__metadata__") Fail(ErrorCode::kInvalid, "{} cannot name a tensor", name);
    InContext(name, [&] { AddTensor(name, ViewOf(items[i + 1]), storages, tensors); });
    if (__builtin_sub_overflow(allowed, tensors.entries.back().size, &allowed)) {
      Fail(ErrorCode::kExhausted, "its tensors use their storages more than {} times over",
           kMostUsesOfStorages);
    }
  }
  return tensors;
}

FileTensors ReadTorchFile(uint64_t file_size, const RangeReader& read) {
  CheckIsZip(read(0, std::min(file_size, kSniffedBytes)));
  // Everything lies in one folder, which can have any name.
  ZipEntries records;
  ZipEntries storages;
  const ZipEntries entries = ReadZipEntries(file_size, read);
  for (const auto& [path, entry] : entries) {
    const std::string_view name = std::string_view(path).substr(path.find('/') + 1);
    const bool is_new = name.starts_with("data/") ? storages.emplace(name.substr(5), entry).second
                                                  : records.emplace(name, entry).second;
    if (!is_new) Fail(ErrorCode::kInvalid, "it has the entry {:?} twice", name);
  }
  if (records.contains("constants.pkl")) {
    Fail(ErrorCode::kUnsupported, "it is a TorchScript program, not a dictionary of tensors");
  }
  if (const auto order = records.find("byteorder"); order != records.end()) {
    if (read(order->second.offset, std::min(order->second.size, kSniffedBytes)) != "little") {
      Fail(ErrorCode::kUnsupported, "it is big-endian: load it on this machine and save it again");
    }
  }
  const auto pickle = records.find("data.pkl");
  if (pickle == records.end()) {
    Fail(ErrorCode::kInvalid, "it is a zip archive, but not one of torch.save: it has no data.pkl");
  }
  if (pickle->second.size > kLargestPickle) {
    Fail(ErrorCode::kExhausted, "its pickle is over {}", FormatSize(kLargestPickle));
  }
  return ReadTorchPickle(read(pickle->second.offset, pickle->second.size), storages);
}

}  // namespace shardd
