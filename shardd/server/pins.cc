#include "shardd/server/pins.h"

#include <format>
#include <ranges>

#include "shardd/base/duration.h"

namespace shardd {
namespace {

constexpr std::string_view kPrefix = "pin/";

std::string KeyOf(const v1::Pin& pin) {
  return std::format("{}{}{}/{}", kPrefix, pin.model_id(), std::to_underlying(pin.tier()),
                     pin.owner());
}

}  // namespace

Pins::Pins(Index& index) : index_(index) {
  for (const auto& [key, bytes] : index_.Scan(kPrefix)) {
    if (v1::Pin pin; pin.ParseFromString(bytes)) entries_[KeyOf(pin)].pin = pin;
  }
  Expire();
}

std::vector<v1::Pin> Pins::List() const {
  const std::scoped_lock lock(mutex_);
  return {std::from_range, entries_ | std::views::values | std::views::transform(&Entry::pin)};
}

void Pins::Add(const v1::Pin& pin) {
  const std::scoped_lock lock(mutex_);
  v1::Pin& stored = entries_[KeyOf(pin)].pin;
  if (pin.expires() > stored.expires()) stored = pin;
  index_.Put(KeyOf(pin), stored.SerializeAsString());
}

void Pins::Keep(const std::string& model_id, v1::Tier tier, const std::shared_ptr<void>& keeper) {
  const std::scoped_lock lock(mutex_);
  for (Entry& entry : entries_ | std::views::values) {
    if (entry.pin.model_id() == model_id && entry.pin.tier() == tier) entry.keeper = keeper;
  }
}

size_t Pins::RemoveIf(const std::function<bool(const v1::Pin&)>& is_chosen) {
  const std::scoped_lock lock(mutex_);
  return std::erase_if(entries_, [&](const auto& entry) {
    if (!is_chosen(entry.second.pin)) return false;
    index_.Erase(entry.first);
    return true;
  });
}

void Pins::Expire() {
  RemoveIf([now = SecondsIn(WallTime())](const v1::Pin& pin) { return pin.expires() <= now; });
}

}  // namespace shardd
