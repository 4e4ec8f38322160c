#include "shardd/server/jobs.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "shardd/base/log.h"

namespace shardd {
namespace {

constexpr std::string_view kPrefix = "job/";
constexpr int64_t kMostRunning = 32;
constexpr size_t kMostRemembered = 200;
constexpr std::chrono::days kLongestPin(30);

std::string KeyOf(uint64_t id) { return std::format("{}{}", kPrefix, id); }

bool IsRunning(const v1::Job& job) { return job.state() == v1::Job::RUNNING; }

}  // namespace

Jobs::Jobs(const Parts& parts) : parts_(parts) {
  std::vector<v1::Job> unfinished;
  std::set<std::pair<std::string, v1::Tier>> filled;
  for (const auto& [key, bytes] : parts.index.Scan(kPrefix)) {
    v1::Job job;
    if (!job.ParseFromString(bytes)) continue;
    entries_[job.id()].job = job;
    if (IsRunning(job)) unfinished.push_back(job);
  }
  for (const v1::Job& job : unfinished) filled.emplace(job.model_id(), job.tier());
  // Pins come first, since they were promised their room.
  for (const v1::Pin& pin : parts.pins.List()) {
    if (!filled.emplace(pin.model_id(), pin.tier()).second) continue;
    v1::Job job;
    job.set_model(pin.model());
    job.set_model_id(pin.model_id());
    job.set_owner(pin.owner());
    job.set_tier(pin.tier());
    Resume(std::move(job));
  }
  for (v1::Job& job : unfinished) Resume(std::move(job));
}

Jobs::~Jobs() {
  for (Entry& entry : entries_ | std::views::values) entry.thread.request_stop();
  for (Entry& entry : entries_ | std::views::values) entry.thread = {};
}

v1::Job Jobs::Start(const v1::WarmRequest& request, const Caller& caller,
                    const Catalog::IsWanted& is_wanted) {
  if (DurationOf(request.pin_seconds()) > kLongestPin) {
    Fail(ErrorCode::kUsage, "a pin can last {}, and be renewed", FormatDuration(kLongestPin));
  }
  if (request.pin_seconds() > 0) caller.CheckIsKnown();
  if (!v1::Tier_IsValid(request.tier())) Fail(ErrorCode::kUsage, "no such tier");
  v1::Job job;
  job.set_model(request.model());
  job.set_owner(caller.name);
  job.set_tier(request.tier());
  if (job.tier() == v1::ANY) job.set_tier(parts_.disk != nullptr ? v1::DISK : v1::RAM);
  job.set_pin_seconds(request.pin_seconds());
  job.set_bytes_per_second(request.bytes_per_second());
  const Digest id = parts_.catalog.Resolve(job.model(), is_wanted).id;
  job.set_model_id(id.Bytes());
  const std::shared_ptr<const Model> model = parts_.catalog.Hold(id, is_wanted);

  const std::scoped_lock lock(mutex_);
  auto running =
      entries_ | std::views::values | std::views::filter([](auto& e) { return IsRunning(e.job); });
  for (const Entry& entry : running) {
    const auto key = [](const v1::Job& j) {
      return std::tuple(j.model_id(), j.owner(), j.tier(), j.pin_seconds(), j.bytes_per_second());
    };
    if (key(entry.job) == key(job)) return Describe(entry);
  }
  if (std::ranges::distance(running) >= kMostRunning) {
    Fail(ErrorCode::kExhausted, "the daemon already runs {} jobs: see `shardctl jobs`",
         kMostRunning);
  }
  return InContext("cannot warm " + job.model(), [&] {
    std::shared_ptr<Warming> warming = Prepare(model, job.tier());
    job.set_total_bytes(warming->total_bytes());
    if (job.pin_seconds() > 0) CheckPinLimit(job, caller);
    return Describe(Launch(job, std::move(warming)));
  });
}

v1::Job Jobs::Get(uint64_t id) const {
  const std::scoped_lock lock(mutex_);
  return Describe(Find(id));
}

v1::Job Jobs::Cancel(uint64_t id, const Caller& caller) {
  caller.CheckIsKnown();
  std::unique_lock lock(mutex_);
  if (const v1::Job& job = Find(id).job; job.owner() != caller.name) {
    InContext(std::format("job {} is {}'s", id, job.owner()), [&] { caller.CheckMayChange(); });
  }
  entries_[id].is_cancelled = true;
  entries_[id].thread.request_stop();
  ended_.wait(lock, [&] { return !entries_.contains(id) || !IsRunning(entries_[id].job); });
  return Describe(Find(id));
}

std::vector<v1::Job> Jobs::List() const {
  const std::scoped_lock lock(mutex_);
  return {std::from_range,
          entries_ | std::views::values |
              std::views::transform([&](const Entry& entry) { return Describe(entry); })};
}

void Jobs::Resume(v1::Job job) {
  std::shared_ptr<Warming> warming;
  try {
    // The node has its own copy of the manifest, so the start does not wait for the origin.
    warming = Prepare(parts_.catalog.Hold(Digest::FromBytes(job.model_id()), [] { return false; }),
                      job.tier());
    job.set_total_bytes(warming->total_bytes());
  } catch (const Error& error) {
    job.set_state(v1::Job::FAILED);
    job.set_message(error.what());
    LogWarning(std::format("cannot warm {} again: {}", job.model(), error.what()));
    ++failures_;
    parts_.pins.RemoveIf(
        [&](auto& pin) { return pin.model_id() == job.model_id() && pin.tier() == job.tier(); });
  }
  const std::scoped_lock lock(mutex_);
  Launch(std::move(job), std::move(warming));
}

std::shared_ptr<Warming> Jobs::Prepare(const std::shared_ptr<const Model>& model,
                                       v1::Tier tier) const {
  if (tier == v1::DISK && parts_.disk == nullptr) {
    Fail(ErrorCode::kUnsupported, "the daemon has no disk tier: give it --disk SIZE");
  }
  return std::make_shared<Warming>(model, parts_.ram, tier == v1::DISK ? parts_.disk : nullptr);
}

void Jobs::Run(Entry& entry, v1::Job job, std::shared_ptr<Warming> warming,
               const std::stop_token& stop) {
  const Digest id = Digest::FromBytes(job.model_id());
  try {
    const auto is_wanted = [&] { return !stop.stop_requested(); };
    const std::shared_ptr<const Model> model = parts_.catalog.Load(id, is_wanted);
    parts_.catalog.ReadManifest(id, is_wanted);
    for (const SmallFile& file : model->manifest().files)
      parts_.catalog.ReadSmallFile(model, file, is_wanted);
    if (warming->Run(job.bytes_per_second(), stop)) job.set_state(v1::Job::DONE);
  } catch (const std::exception& error) {
    if (!stop.stop_requested()) {
      job.set_state(v1::Job::FAILED);
      job.set_message(error.what());
      LogWarning(std::format("job {} could not warm {}: {}", job.id(), job.model(), error.what()));
      ++failures_;
    }
  }
  job.set_done_bytes(warming->done_bytes());
  if (job.state() == v1::Job::DONE && job.pin_seconds() > 0) {
    v1::Pin pin;
    pin.set_model(job.model());
    pin.set_model_id(job.model_id());
    pin.set_owner(job.owner());
    pin.set_tier(job.tier());
    pin.set_bytes(job.total_bytes());
    pin.set_expires(SecondsIn(WallTime()) + job.pin_seconds());
    parts_.pins.Add(pin);
  }
  if (job.state() == v1::Job::DONE) parts_.pins.Keep(job.model_id(), job.tier(), warming);

  // Its room is free by the time that anyone sees it ended.
  std::unique_lock lock(mutex_);
  entry.job.set_done_bytes(job.done_bytes());
  entry.warming.reset();
  lock.unlock();
  warming.reset();
  lock.lock();
  // Otherwise the daemon is stopping, and the next one goes on with it.
  if (IsRunning(job) && entry.is_cancelled) job.set_state(v1::Job::CANCELLED);
  entry.job = job;
  Save(job);
  ended_.notify_all();
}

void Jobs::CheckPinLimit(const v1::Job& job, const Caller& caller) const {
  if (!parts_.pin_limit && (caller.user.id == 0 || caller.user.id == geteuid())) return;
  const uint64_t capacity =
      job.tier() == v1::DISK ? parts_.disk->usage().capacity : parts_.ram.usage().capacity;
  const uint64_t limit = parts_.pin_limit.value_or(capacity / 2);
  std::map<std::string, uint64_t> others;
  for (const v1::Pin& pin : parts_.pins.List()) {
    if (pin.owner() == job.owner() && pin.tier() == job.tier())
      others[pin.model_id()] = pin.bytes();
  }
  for (const Entry& entry : entries_ | std::views::values) {
    const v1::Job& other = entry.job;
    if (IsRunning(other) && other.pin_seconds() > 0 && other.owner() == job.owner() &&
        other.tier() == job.tier()) {
      others[other.model_id()] = other.total_bytes();
    }
  }
  others.erase(job.model_id());
  const uint64_t pinned = std::ranges::fold_left(others | std::views::values, 0UZ, std::plus());
  if (pinned + job.total_bytes() > limit) {
    Fail(ErrorCode::kExhausted,
         "it has {}, and {} has already pinned {} of the {} that the daemon's --pin-limit allows",
         FormatSize(job.total_bytes()), job.owner(), FormatSize(pinned), FormatSize(limit));
  }
}

Jobs::Entry& Jobs::Launch(v1::Job job, std::shared_ptr<Warming> warming) {
  if (job.id() == 0) job.set_id(entries_.empty() ? 1 : entries_.rbegin()->first + 1);
  for (auto old = entries_.begin(); old != entries_.end() && entries_.size() >= kMostRemembered;) {
    if (IsRunning(old->second.job)) {
      ++old;
    } else {
      parts_.index.Erase(KeyOf(old->first));
      old = entries_.erase(old);
    }
  }
  Entry& entry = entries_[job.id()];
  entry.job = job;
  entry.warming = warming;
  Save(job);
  if (warming) {
    entry.thread = std::jthread(
        [this, &entry, job, warming = std::move(warming)](const std::stop_token& stop) mutable {
          Run(entry, job, std::move(warming), stop);
        });
  }
  return entry;
}

v1::Job Jobs::Describe(const Entry& entry) const {
  v1::Job job = entry.job;
  if (!entry.warming) return job;
  job.set_done_bytes(entry.warming->done_bytes());
  const OriginWatch* watch = parts_.ram.watch();
  if (const Duration stalled = watch->stalled_for(); stalled > OriginWatch::kNotable) {
    job.set_message(watch->Notice(stalled));
  } else if (parts_.ram.IsServingInference()) {
    job.set_message("yielding to inference");
  }
  return job;
}

const Jobs::Entry& Jobs::Find(uint64_t id) const {
  const auto found = entries_.find(id);
  if (found == entries_.end())
    Fail(ErrorCode::kNotFound, "there is no job {}: see `shardctl jobs`", id);
  return found->second;
}

void Jobs::Save(const v1::Job& job) const {
  parts_.index.Put(KeyOf(job.id()), job.SerializeAsString());
  parts_.index.Sync();
}

}  // namespace shardd
