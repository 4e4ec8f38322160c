#include "shardd/cache/ram_tier.h"

#include <algorithm>
#include <vector>

namespace shardd {

namespace {

// Its lease's offset lacks the entry's lead.
using Waiter = std::pair<std::shared_ptr<RamTier::Leased>, RamTier::Callback>;

}  // namespace

struct RamTier::Entry {
  enum class State : uint8_t { kLoading, kReady, kFailed };

  Key key;
  Arena::Buffer buffer;
  uint64_t lead = 0;  // Where in the buffer the blocks start, once they are there.
  State state = State::kLoading;
  std::vector<Waiter> waiting;
  bool is_awaited = false;
  bool is_passing = true;  // Whether only warming has wanted it.
  int leases = 0;
  int kept_leases = 0;
  Digest model;  // The last to lease it.
  std::optional<std::list<std::shared_ptr<Entry>>::iterator> place_in_idle;
};

RamTier::RamTier(const Options& options)
    : capacity_(options.capacity), reads_(options.method, options.sources) {}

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
                      Callback done, Purpose purpose) {
  const Tensor& tensor = model->manifest().tensors[range.tensor];
  const Extent extent = Extent::Around(tensor, range);
  const Key key(tensor.digest, extent.blocks.offset, extent.blocks.length);

  std::unique_lock lock(mutex_);
  std::shared_ptr<Entry> entry = Find(key, /*exactly=*/keep);
  const bool is_new = entry == nullptr;
  const bool kept =
      keep && ((!is_new && entry->kept_leases > 0) || extent.file_length <= Keepable());
  if (is_new) {
    try {
      entry =
          std::make_shared<Entry>(Entry{.key = key, .buffer = Allocate(extent.file_length, kept)});
    } catch (const Error& error) {
      lock.unlock();
      done(std::unexpected(error));
      return;
    }
    entries_[key] = entry;
  }
  Hold(*entry, kept);
  entry->model = model->id();
  if (purpose != Purpose::kWarming || keep) entry->is_passing = false;
  if (purpose != Purpose::kWarming) {
    usage_.bytes_served += range.length;
    if (!is_new) usage_.bytes_hit += range.length;
  }
  if (purpose == Purpose::kInference) last_inference_ = Clock::now();
  std::shared_ptr<Leased> lease(
      new Leased{.segment = entry->buffer->segment,
                 .offset = entry->buffer->offset + range.offset - std::get<1>(entry->key),
                 .length = range.length,
                 .kept = kept},
      [this, entry](const Leased* leased) {
        Release(entry, leased->kept);
        delete leased;
      });

  if (entry->state == Entry::State::kReady) {
    lease->offset += entry->lead;
    lock.unlock();
    done(std::move(lease));
    return;
  }
  entry->waiting.emplace_back(std::move(lease), std::move(done));
  if (purpose == Purpose::kInference && !std::exchange(entry->is_awaited, true)) ++awaited_;
  if (!is_new) return;
  const Arena::Place place = *entry->buffer;
  lock.unlock();
  reads_.Submit({.model = model,
                 .extent = extent,
                 .place = place,
                 .may_ask_peers = purpose != Purpose::kRelay,
                 .done = [this, entry](const auto& lead) { Loaded(entry, lead); }});
}

uint64_t RamTier::Evict(const Manifest& manifest) {
  const std::scoped_lock lock(mutex_);
  uint64_t freed = 0;
  for (const Tensor& tensor : manifest.tensors) {
    auto next = entries_.lower_bound({tensor.digest, 0, 0});
    while (next != entries_.end() && std::get<Digest>(next->first) == tensor.digest) {
      const std::shared_ptr<Entry> entry = next++->second;
      if (!entry->place_in_idle) continue;
      LeaveIdle(*entry);
      freed += std::exchange(entry->buffer, nullptr)->size;
      entries_.erase(entry->key);
    }
  }
  arena_.CloseEmptySegments();
  return freed;
}

RamTier::Share RamTier::ShareOf(const Digest& tensor) const {
  const std::scoped_lock lock(mutex_);
  Share share;
  Share reached;  // Entries can overlap.
  const auto add = [&](uint64_t Share::* part, uint64_t start, uint64_t end) {
    share.*part += std::max(end, reached.*part) - std::max(start, reached.*part);
    reached.*part = std::max(end, reached.*part);
  };
  for (auto at = entries_.lower_bound({tensor, 0, 0}); at != entries_.end(); ++at) {
    const auto& [digest, offset, length] = at->first;
    if (digest != tensor) break;
    if (at->second->state != Entry::State::kReady) continue;
    add(&Share::cached, offset, offset + length);
    if (at->second->kept_leases > 0) add(&Share::kept, offset, offset + length);
  }
  return share;
}

uint64_t RamTier::RoomToKeep() const {
  const std::scoped_lock lock(mutex_);
  return Keepable();
}

bool RamTier::IsServingInference() const {
  const std::scoped_lock lock(mutex_);
  return awaited_ > 0 || SecondsSince(last_inference_) < 0.5;
}

RamTier::Usage RamTier::usage() const {
  const std::scoped_lock lock(mutex_);
  Usage usage = usage_;
  usage.capacity = capacity_.value_or(0);
  usage.used = arena_.committed();
  usage.reads = reads_.totals();
  return usage;
}

uint64_t RamTier::Keepable() const {
  if (!capacity_) return Arena::kUnlimited;
  const uint64_t for_newcomers = std::min(*capacity_ / 4, 2 * kGiB);
  return *capacity_ - std::min(*capacity_, kept_bytes_ + usage_.reserved + for_newcomers);
}

// A row of an embedding can be inside a tile that is warm, or that the tied head uses.
std::shared_ptr<RamTier::Entry> RamTier::Find(const Key& key, bool exactly) const {
  constexpr int kMostLookedAt = 8;
  if (const auto found = entries_.find(key); found != entries_.end()) return found->second;
  const auto& [tensor, offset, length] = key;
  auto at = entries_.upper_bound({tensor, offset, Arena::kUnlimited});
  for (int looked = 0; !exactly && looked < kMostLookedAt && at != entries_.begin(); ++looked) {
    const auto& [other, start, size] = (--at)->first;
    if (other != tensor) break;
    if (start + size >= offset + length && at->second->state == Entry::State::kReady)
      return at->second;
  }
  return nullptr;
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

void RamTier::LeaveIdle(Entry& entry) {
  if (!entry.place_in_idle) return;
  const auto idle = idle_.find(entry.model);
  idle->second.entries.erase(*entry.place_in_idle);
  entry.place_in_idle.reset();
  if (idle->second.entries.empty()) idle_.erase(idle);
}

void RamTier::Hold(Entry& entry, bool kept) {
  LeaveIdle(entry);
  ++usage_.leases;
  if (entry.leases++ == 0) usage_.leased += entry.buffer->size;
  if (kept && entry.kept_leases++ == 0) kept_bytes_ += entry.buffer->size;
}

void RamTier::Loaded(const std::shared_ptr<Entry>& entry,
                     const std::expected<uint64_t, Error>& lead) {
  std::vector<Waiter> waiting;
  {
    const std::scoped_lock lock(mutex_);
    entry->state = lead ? Entry::State::kReady : Entry::State::kFailed;
    entry->lead = lead.value_or(0);
    if (!lead) entries_.erase(entry->key);
    if (entry->is_awaited) --awaited_;
    waiting.swap(entry->waiting);
  }
  for (auto& [lease, done] : waiting) {
    if (lead) {
      lease->offset += *lead;
      done(std::move(lease));
    } else {
      done(std::unexpected(lead.error()));
    }
  }
}

void RamTier::Release(const std::shared_ptr<Entry>& entry, bool kept) {
  const std::scoped_lock lock(mutex_);
  if (--usage_.leases == 0) given_back_.notify_all();
  if (kept && --entry->kept_leases == 0) kept_bytes_ -= entry->buffer->size;
  if (--entry->leases > 0) return;
  usage_.leased -= entry->buffer->size;
  if (entry->state == Entry::State::kReady && capacity_ && !entry->is_passing) {
    Idle& idle = idle_[entry->model];
    entry->place_in_idle = idle.entries.insert(idle.entries.end(), entry);
    idle.last_use = ++clock_;
    return;
  }
  if (entry->state == Entry::State::kReady) entries_.erase(entry->key);
  entry->buffer.reset();
}

}  // namespace shardd
