#include "shardd/checkpoint/pickle.h"

#include "shardd/base/error.h"
#include "shardd/checkpoint/byte_reader.h"

namespace shardd {
namespace {

using Kind = PickleValue::Kind;

// A tensor takes about 35.
constexpr size_t kMostOperations = 4'000'000;

// As Python's pickletools names them.
enum class Opcode : uint8_t {
  kAppend = 'a',
  kAppends = 'e',
  kBinBytes = 'B',
  kBinFloat = 'G',
  kBinGet = 'h',
  kBinInt = 'J',
  kBinInt1 = 'K',
  kBinInt2 = 'M',
  kBinPersId = 'Q',
  kBinPut = 'q',
  kBinUnicode = 'X',
  kBuild = 'b',
  kEmptyDict = '}',
  kEmptyList = ']',
  kEmptyTuple = ')',
  kFrame = 0x95,
  kGlobal = 'c',
  kLong1 = 0x8a,
  kLongBinGet = 'j',
  kLongBinPut = 'r',
  kMark = '(',
  kMemoize = 0x94,
  kNewFalse = 0x89,
  kNewTrue = 0x88,
  kNone = 'N',
  kProto = 0x80,
  kReduce = 'R',
  kSetItem = 's',
  kSetItems = 'u',
  kShortBinBytes = 'C',
  kShortBinUnicode = 0x8c,
  kStackGlobal = 0x93,
  kStop = '.',
  kTuple = 't',
  kTuple1 = 0x85,
  kTuple2 = 0x86,
  kTuple3 = 0x87,
};

void Require(bool holds) {
  if (!holds) Fail(ErrorCode::kInvalid, "its pickle is malformed");
}

class Machine {
 public:
  Machine(std::string_view bytes, std::deque<PickleValue>& values,
          const std::function<void(const PickleValue&)>& check_global)
      : input_(bytes, "its pickle"), values_(values), check_global_(check_global) {}

  const PickleValue* Run() {
    for (; operations_ < kMostOperations; ++operations_) {
      const auto opcode = static_cast<Opcode>(input_.Number(1));
      if (opcode == Opcode::kStop) return Pop();
      Step(opcode);
    }
    Fail(ErrorCode::kExhausted, "its pickle has over {} operations", kMostOperations);
  }

 private:
  using Items = std::vector<const PickleValue*>;

  void Step(Opcode opcode) {
    using enum Opcode;
    // clang-format off
    switch (opcode) {
      case kProto: input_.Take(1); break;
      case kFrame: input_.Take(8); break;
      case kMark: marks_.push_back(stack_.size()); break;

      case kNone: PushOther(0); break;
      case kBinFloat: PushOther(8); break;
      case kShortBinBytes: PushOther(input_.Number(1)); break;
      case kBinBytes: PushOther(input_.Number(4)); break;
      case kNewFalse: PushInteger(0); break;
      case kNewTrue: PushInteger(1); break;
      case kBinInt1: PushInteger(static_cast<int64_t>(input_.Number(1))); break;
      case kBinInt2: PushInteger(static_cast<int64_t>(input_.Number(2))); break;
      case kBinInt: PushSigned(4); break;
      case kLong1: PushSigned(input_.Number(1)); break;
      case kShortBinUnicode: PushText(input_.Number(1)); break;
      case kBinUnicode: PushText(input_.Number(4)); break;

      case kEmptyTuple: PushTuple({}); break;
      case kTuple1: PushTuple(PopItems(1)); break;
      case kTuple2: PushTuple(PopItems(2)); break;
      case kTuple3: PushTuple(PopItems(3)); break;
      case kTuple: PushTuple(PopToMark()); break;
      case kEmptyList: Push({.kind = Kind::kList}); break;
      case kAppend: Append(PopItems(1)); break;
      case kAppends: Append(PopToMark()); break;
      case kEmptyDict: Push({.kind = Kind::kDict}); break;
      case kSetItem: SetItems(PopItems(2)); break;
      case kSetItems: SetItems(PopToMark()); break;

      case kBinPut: Remember(input_.Number(1)); break;
      case kLongBinPut: Remember(input_.Number(4)); break;
      case kMemoize: Remember(memo_.size()); break;
      case kBinGet: Recall(input_.Number(1)); break;
      case kLongBinGet: Recall(input_.Number(4)); break;

      case kGlobal: ReadGlobal(); break;
      case kStackGlobal: PopGlobal(); break;
      case kReduce: PushCall(); break;
      case kBinPersId: Push({.kind = Kind::kPersistentId, .argument = Pop()}); break;
      // It sets an object's attributes, such as the _metadata of a state dict. None is needed.
      case kBuild: Pop(); Require(Top().kind == Kind::kCall); break;
      default:
        Fail(ErrorCode::kUnsupported, "its pickle has the operation {:#04x}, which no tensor needs",
             static_cast<int>(opcode));
    }
    // clang-format on
  }

  size_t Reachable() const { return stack_.size() - (marks_.empty() ? 0 : marks_.back()); }

  PickleValue& Top() {
    Require(Reachable() > 0);
    return *stack_.back();
  }

  const PickleValue* Pop() {
    const PickleValue* top = &Top();
    stack_.pop_back();
    return top;
  }

  Items PopItems(size_t count) {
    Require(count <= Reachable());
    Items items(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  Items PopToMark() {
    Require(!marks_.empty());
    Items items = PopItems(Reachable());
    marks_.pop_back();
    return items;
  }

  void Push(PickleValue value) { stack_.push_back(&values_.emplace_back(std::move(value))); }
  void PushInteger(int64_t number) { Push({.kind = Kind::kInteger, .number = number}); }
  void PushText(uint64_t size) { Push({.kind = Kind::kText, .text = input_.Take(size)}); }
  void PushTuple(Items items) { Push({.kind = Kind::kTuple, .items = std::move(items)}); }

  void PushOther(uint64_t size) {
    input_.Take(size);
    Push({});
  }

  void PushSigned(uint64_t size) {
    if (size > 8) {
      PushOther(size);
      return;
    }
    const uint64_t unused = (64 - (8 * size)) % 64;
    PushInteger(static_cast<int64_t>(input_.Number(size) << unused) >> unused);
  }

  void Append(const Items& items) {
    Require(Top().kind == Kind::kList);
    Top().items.append_range(items);
  }

  void SetItems(const Items& items) {
    Require((Top().kind == Kind::kDict || Top().kind == Kind::kCall) && items.size() % 2 == 0);
    Top().items.append_range(items);
  }

  void Remember(uint64_t slot) {
    Require(slot <= operations_);  // Python counts them up from 0.
    if (slot >= memo_.size()) memo_.resize(slot + 1);
    memo_[slot] = &Top();
  }

  void Recall(uint64_t slot) {
    Require(slot < memo_.size() && memo_[slot] != nullptr);
    stack_.push_back(memo_[slot]);
  }

  void PushGlobal(std::string_view module, std::string_view name) {
    Push({.kind = Kind::kGlobal, .module = module, .text = name});
    check_global_(Top());
  }

  void ReadGlobal() {
    const std::string_view module = input_.Line();
    PushGlobal(module, input_.Line());
  }

  void PopGlobal() {
    const Items names = PopItems(2);
    Require(names[0]->kind == Kind::kText && names[1]->kind == Kind::kText);
    PushGlobal(names[0]->text, names[1]->text);
  }

  void PushCall() {
    const Items call = PopItems(2);
    Require(call[0]->kind == Kind::kGlobal && call[1]->kind == Kind::kTuple);
    Push({.kind = Kind::kCall, .function = call[0], .argument = call[1]});
  }

  ByteReader input_;
  std::deque<PickleValue>& values_;
  const std::function<void(const PickleValue&)>& check_global_;
  std::vector<PickleValue*> stack_;
  std::vector<size_t> marks_;  // Heights of the stack, below which nothing can be popped.
  std::vector<PickleValue*> memo_;
  size_t operations_ = 0;
};

}  // namespace

Pickle::Pickle(std::string_view bytes, const std::function<void(const PickleValue&)>& check_global)
    : root_(Machine(bytes, values_, check_global).Run()) {}

}  // namespace shardd
