#include "shardd/cache/ram_tier.h"

#include <algorithm>
#include <vector>

namespace shardd {

struct RamTier::Entry {
  enum class State : uint8_t { kLoading, kReady, kFailed };

  Key key;
  Arena::Buffer buffer;
  uint64_t lead = 0;
  State state = State::kLoading;
  std::vector<std::pair<Lease, Callback>> waiting;
  int leases = 0;
  int kept_leases = 0;
  Digest model;  // The last to lease it.
  std::optional<std::list<std::shared_ptr<Entry>>::iterator> place_in_idle;
};

RamTier::RamTier(const Options& options) : capacity_(options.capacity), reads_(options.method) {}

RamTier::~RamTier() {
  std::unique_lock lock(mutex_);
  given_back_.wait(lock, [&] { return usage_.sessions == 0 && usage_.leases == 0; });
}

RamTier::Reservation RamTier::Reserve(uint64_t least, uint64_t wanted) {
  const std::scoped_lock lock(mutex_);
  uint64_t granted = std::max(least, wanted);
  if (capacity_) {
    if (least > *capacity_) {
      Fail(ErrorCode::kExhausted,
           "the daemon has {} of RAM for tiles, and this client needs {}: give the daemon more "
           "--ram",
           FormatSize(*capacity_), FormatSize(least));
    }
    const uint64_t room = *capacity_ - std::min(*capacity_, usage_.reserved + kept_bytes_);
    if (room < least) {
      Fail(
          ErrorCode::kExhausted,
          "the daemon has no room for this client, which needs {}: {} other clients hold {} of its "
          "{}. Try again later, or give the daemon more --ram",
          FormatSize(least), usage_.sessions, FormatSize(*capacity_ - room),
          FormatSize(*capacity_));
    }
    granted = std::clamp(room / 4, least, granted);  // Leaves most of it for those who come later.
  }
  usage_.reserved += granted;
  ++usage_.sessions;
  return {new uint64_t(granted), [this](const uint64_t* window) {
            const std::scoped_lock lock(mutex_);
            usage_.reserved -= *window;
            --usage_.sessions;
            arena_.CloseEmptySegments();
            given_back_.notify_all();
            delete window;
          }};
}

void RamTier::Acquire(const std::shared_ptr<const Model>& model, const Range& range, bool keep,
                      Callback done) {
  const Tensor& tensor = model->manifest().tensors[range.tensor];
  const Extent extent = Extent::Around(tensor, range);
  const Key key(tensor.digest, extent.blocks.offset, extent.blocks.length);

  std::unique_lock lock(mutex_);
  const auto found = entries_.find(key);
  const bool is_new = found == entries_.end();
  const std::shared_ptr<Entry> entry = is_new ? std::make_shared<Entry>() : found->second;
  const bool kept = keep && (entry->kept_leases > 0 || MayKeep(extent.file_length));
  if (is_new) {
    try {
      entry->buffer = Allocate(extent.file_length, kept);
    } catch (const Error& error) {
      lock.unlock();
      done(std::unexpected(error));
      return;
    }
    entry->key = key;
    entry->lead = extent.lead;
    entries_[key] = entry;
  }
  Hold(*entry, kept);
  entry->model = model->id();
  usage_.bytes_served += range.length;
  Lease lease(new Leased{.segment = entry->buffer->segment,
                         .offset = entry->buffer->offset + entry->lead + range.offset -
                                   extent.blocks.offset,
                         .length = range.length,
                         .kept = kept},
              [this, entry](const Leased* leased) {
                Release(entry, leased->kept);
                delete leased;
              });

  if (entry->state == Entry::State::kReady) {
    lock.unlock();
    done(std::move(lease));
    return;
  }
  entry->waiting.emplace_back(std::move(lease), std::move(done));
  if (is_new) {
    reads_.Submit({.model = model,
                   .extent = extent,
                   .place = *entry->buffer,
                   .done = [this, entry](const auto& failure) { Loaded(entry, failure); }});
  }
}

RamTier::Usage RamTier::usage() const {
  const std::scoped_lock lock(mutex_);
  Usage usage = usage_;
  usage.capacity = capacity_.value_or(0);
  usage.used = arena_.committed();
  usage.reads = reads_.totals();
  return usage;
}

bool RamTier::MayKeep(uint64_t size) const {
  if (!capacity_) return true;
  const uint64_t for_newcomers = std::min(*capacity_ / 4, 2 * kGiB);
  return kept_bytes_ + size + usage_.reserved + for_newcomers <= *capacity_;
}

Arena::Buffer RamTier::Allocate(uint64_t size, bool kept) {
  Arena::Pool pool = size <= ReadPool::kSmallRead ? Arena::Pool::kSmall : Arena::Pool::kStreamed;
  if (kept) pool = Arena::Pool::kKept;
  const uint64_t limit = capacity_.value_or(Arena::kUnlimited);
  do {
    if (Arena::Buffer buffer = arena_.Allocate(size, pool, limit)) return buffer;
    arena_.CloseEmptySegments();
    if (Arena::Buffer buffer = arena_.Allocate(size, pool, limit)) return buffer;
  } while (EvictOne());
  // The room is promised, but leases have cut it into holes that are all too small.
  return arena_.Allocate(size, pool);
}

// A pass is a cyclic scan, in which the oldest bytes are the next ones needed: LRU would never hit.
// So the newest entry goes, from the model that has been unused for longest, and the rest of a
// scanned model stays as a fixed share.
bool RamTier::EvictOne() {
  if (idle_.empty()) return false;
  const auto victim =
      std::ranges::min_element(idle_, {}, [](auto& of) { return of.second.last_use; });
  std::list<std::shared_ptr<Entry>>& entries = victim->second.entries;
  entries.back()->buffer.reset();
  entries_.erase(entries.back()->key);
  entries.pop_back();
  if (entries.empty()) idle_.erase(victim);
  return true;
}

void RamTier::Hold(Entry& entry, bool kept) {
  if (entry.place_in_idle) {
    const auto idle = idle_.find(entry.model);
    idle->second.entries.erase(*entry.place_in_idle);
    entry.place_in_idle.reset();
    if (idle->second.entries.empty()) idle_.erase(idle);
  }
  ++usage_.leases;
  if (entry.leases++ == 0) usage_.leased += entry.buffer->size;
  if (kept && entry.kept_leases++ == 0) kept_bytes_ += entry.buffer->size;
}

void RamTier::Loaded(const std::shared_ptr<Entry>& entry, const std::optional<Error>& failure) {
  std::vector<std::pair<Lease, Callback>> waiting;
  {
    const std::scoped_lock lock(mutex_);
    entry->state = failure ? Entry::State::kFailed : Entry::State::kReady;
    if (failure) entries_.erase(entry->key);
    waiting.swap(entry->waiting);
  }
  for (auto& [lease, done] : waiting) {
    if (failure) {
      done(std::unexpected(*failure));
    } else {
      done(std::move(lease));
    }
  }
}

void RamTier::Release(const std::shared_ptr<Entry>& entry, bool kept) {
  const std::scoped_lock lock(mutex_);
  if (--usage_.leases == 0) given_back_.notify_all();
  if (kept && --entry->kept_leases == 0) kept_bytes_ -= entry->buffer->size;
  if (--entry->leases > 0) return;
  usage_.leased -= entry->buffer->size;
  if (entry->state == Entry::State::kReady && capacity_) {
    Idle& idle = idle_[entry->model];
    entry->place_in_idle = idle.entries.insert(idle.entries.end(), entry);
    idle.last_use = ++clock_;
    return;
  }
  if (entry->state == Entry::State::kReady) entries_.erase(entry->key);
  entry->buffer.reset();
}

}  // namespace shardd
