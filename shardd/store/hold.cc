#include "shardd/store/hold.h"

#include "shardd/base/process_tag.h"
#include "shardd/store/file_name.h"

namespace shardd {
namespace {

constexpr std::chrono::minutes kRenewal(10);
constexpr std::chrono::hours kLifetime(24);

}  // namespace

Hold::Hold(const Store& store, const Digest& model)
    : file_system_(store.file_system()),
      path_(store.root() / Store::kHolds /
            std::format("{}.{}.{}", model.Hex(), ProcessTag(), RandomName())) {
  file_system_.Create(path_).Close();
  renewal_.emplace(kRenewal, [this] { Renew(); });
}

Hold::~Hold() {
  renewal_.reset();
  file_system_.Discard(path_);
}

void Hold::Renew() const {
  if (!UnlessMissing([&] { file_system_.Touch(path_); })) file_system_.Create(path_).Close();
}

std::unique_ptr<Hold> HoldIfWritable(const Store& store, const Digest& model) {
  try {
    return std::make_unique<Hold>(store, model);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kDenied && error.code() != ErrorCode::kExhausted) throw;
    return nullptr;
  }
}

Holds Holds::Read(const Store& store, Duration now) {
  const Path folder = store.root() / Store::kHolds;
  Holds holds;
  for (const std::string& name : store.ListAfresh(folder)) {
    const std::optional<Digest> model = DigestIn(FieldOf(name, 0));
    if (!model) continue;
    if (IsAbandoned(folder / name, FieldOf(name, 1), now - kLifetime)) {
      holds.expired.push_back(folder / name);
    } else {
      holds.models.push_back(*model);
    }
  }
  return holds;
}

}  // namespace shardd
