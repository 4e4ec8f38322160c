#include "shardd/cache/disk_tier.h"

#include <algorithm>
#include <ranges>

#include "shardd/base/log.h"

namespace shardd {
namespace {

auto NumbersOf(const Range& blocks) {
  return std::views::iota(blocks.offset / kBlockBytes,
                          DivideUp(blocks.offset + blocks.length, kBlockBytes));
}

}  // namespace

DiskTier::DiskTier(Path folder, uint64_t capacity, FileSystem& file_system)
    : folder_(std::move(folder)), file_system_(file_system), usage_{.capacity = capacity} {
  try {
    file_system_.CreateFolders(folder_, S_IRWXU);
    for (const std::string& name : file_system_.List(folder_)) Load(name);
  } catch (const Error& error) {
    NoteError(error.what());
  }
  MakeRoom(0, /*for_pin=*/false);
}

void DiskTier::Load(const std::string& name) {
  const std::optional<TensorFile> file = TensorFile::Named(folder_, name);
  if (!file) return;
  try {
    const std::vector<bool> present = file->ReadPresence();
    Entry& entry = *Admit(file->digest(), file->size(), Digest());
    for (uint64_t block = 0; block < std::min(present.size(), entry.present.size()); ++block) {
      if (present[block]) Mark(entry, block);
    }
  } catch (const Error& error) {
    NoteError(error.what());
    file_system_.Discard(file->path());
  }
}

void DiskTier::Claim(const std::shared_ptr<const Model>& model) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(groups_,
                [](auto& of) { return of.second.evictable.empty() && of.second.user.expired(); });
  Group& group = groups_[model->id()];
  group.user = model;
  group.last_use = ++clock_;
  for (const Tensor& tensor : model->manifest().tensors) {
    const auto found = entries_.find(tensor.digest);
    if (found == entries_.end()) continue;
    Digest& owner = found->second->model;
    if (!groups_[owner].user.expired()) continue;
    group.evictable.insert(groups_[owner].evictable.extract(tensor.digest));
    owner = model->id();
  }
}

std::shared_ptr<void> DiskTier::Pin(const Manifest& manifest) {
  std::map<Digest, uint64_t> sizes;
  for (const Tensor& tensor : manifest.tensors) {
    sizes[tensor.digest] = FileOf(tensor.digest, tensor.size).file_size();
  }
  const std::scoped_lock lock(mutex_);
  uint64_t more = 0;
  for (const auto& [tensor, size] : sizes) more += pins_.contains(tensor) ? 0 : size;
  if (usage_.pinned + more > usage_.capacity) {
    Fail(ErrorCode::kExhausted,
         "it needs {} of the disk tier, which has {}, with {} of that pinned or being warmed",
         FormatSize(more), FormatSize(usage_.capacity), FormatSize(usage_.pinned));
  }
  usage_.pinned += more;
  for (const Digest& tensor : sizes | std::views::keys) {
    ++pins_[tensor];
    if (entries_.contains(tensor)) groups_[entries_[tensor]->model].evictable.erase(tensor);
  }
  rest_until_ = {};
  return {nullptr, [this, sizes = std::move(sizes)](void*) {
            const std::scoped_lock lock(mutex_);
            for (const auto& [tensor, size] : sizes) {
              if (--pins_[tensor] > 0) continue;
              pins_.erase(tensor);
              usage_.pinned -= size;
              if (!entries_.contains(tensor)) continue;
              Group& group = groups_[entries_[tensor]->model];
              group.evictable.insert(tensor);
              group.last_use = clock_;
            }
          }};
}

bool DiskTier::Has(const Tensor& tensor, const Range& blocks) const {
  const std::scoped_lock lock(mutex_);
  return Covers(tensor.digest, blocks);
}

bool DiskTier::Read(const Tensor& tensor, const Range& blocks, std::span<std::byte> pages,
                    const PageReader& read) {
  try {
    FileOf(tensor.digest, tensor.size).Read(blocks, pages, read);
    return true;
  } catch (const Error& error) {
    const std::scoped_lock lock(mutex_);
    // Otherwise it was evicted meanwhile, or another read has found it out.
    if (Covers(tensor.digest, blocks)) {
      NoteError(error.what());
      Remove(tensor.digest);
    }
    return false;
  }
}

void DiskTier::Write(const Model& model, const Range& blocks, std::span<const std::byte> bytes) {
  constexpr std::chrono::seconds kRest(10);
  const Tensor& tensor = model.manifest().tensors[blocks.tensor];
  const TensorFile file = FileOf(tensor.digest, tensor.size);
  std::unique_lock lock(mutex_);
  if (Clock::now() < rest_until_ || Covers(tensor.digest, blocks)) return;
  const bool is_pinned = pins_.contains(tensor.digest);
  const uint64_t room = RoundUp(blocks.length, kPageBytes);
  // A pin has its room set aside, so only the estimate of what is being written can be in its way.
  if (!MakeRoom(room + (entries_.contains(tensor.digest) ? 0 : file.seal_bytes()), is_pinned) &&
      !is_pinned) {
    return;
  }
  const std::shared_ptr<Entry> entry = Admit(tensor.digest, tensor.size, model.id());
  groups_[model.id()].last_use = ++clock_;
  being_written_ += room;
  lock.unlock();

  std::optional<Error> failure;
  try {
    file_system_.CreateFolders(folder_, S_IRWXU);
    file.Write(file_system_, blocks, bytes);
  } catch (const Error& error) {
    failure = error;
  }
  lock.lock();
  being_written_ -= room;
  const auto current = entries_.find(tensor.digest);
  if (failure) {
    NoteError(failure->what());
    rest_until_ = Clock::now() + kRest;
    if (current != entries_.end() && current->second->bytes == 0) Remove(tensor.digest);
  } else if (current == entries_.end()) {
    file_system_.Discard(file.path());  // It was evicted meanwhile.
  } else if (current->second == entry) {
    for (const uint64_t block : NumbersOf(blocks)) Mark(*entry, block);
  }
}

uint64_t DiskTier::BytesOf(const Digest& tensor) const {
  const std::scoped_lock lock(mutex_);
  const auto found = entries_.find(tensor);
  return found == entries_.end() ? 0 : found->second->bytes;
}

uint64_t DiskTier::Evict(const Manifest& manifest) {
  uint64_t freed = 0;
  for (const Tensor& tensor : manifest.tensors) {
    const std::scoped_lock lock(mutex_);
    if (entries_.contains(tensor.digest) && !pins_.contains(tensor.digest))
      freed += Remove(tensor.digest);
  }
  return freed;
}

void DiskTier::Reconcile() {
  std::unique_lock lock(mutex_);
  std::vector<std::pair<Digest, std::shared_ptr<Entry>>> written;
  std::ranges::copy_if(entries_, std::back_inserter(written),
                       [](auto& of) { return of.second->bytes > 0; });
  lock.unlock();
  for (const auto& [tensor, entry] : written) {
    const TensorFile file = FileOf(tensor, entry->size);
    if (std::error_code gone; file_size(file.path(), gone) == file.file_size()) continue;
    const std::scoped_lock relock(mutex_);
    if (!entries_.contains(tensor) || entries_[tensor] != entry) continue;
    NoteError(file.path().native() + " was deleted or cut short");
    Remove(tensor);
  }
}

void DiskTier::Sync() {
  try {
    if (syncfs(File::Open(folder_).descriptor()) != 0) FailSystem("write", folder_.native());
  } catch (const Error& error) {
    const std::scoped_lock lock(mutex_);
    NoteError(error.what());
  }
}

DiskTier::Usage DiskTier::usage() const {
  const std::scoped_lock lock(mutex_);
  return usage_;
}

bool DiskTier::Covers(const Digest& tensor, const Range& blocks) const {
  const auto found = entries_.find(tensor);
  return found != entries_.end() && std::ranges::all_of(NumbersOf(blocks), [&](uint64_t block) {
           return block < found->second->present.size() && found->second->present[block];
         });
}

const std::shared_ptr<DiskTier::Entry>& DiskTier::Admit(const Digest& tensor, uint64_t size,
                                                        const Digest& model) {
  std::shared_ptr<Entry>& entry = entries_[tensor];
  if (entry) return entry;
  entry = std::make_shared<Entry>(Entry{.size = size,
                                        .present = std::vector<bool>(DivideUp(size, kBlockBytes)),
                                        .charge = FileOf(tensor, size).seal_bytes(),
                                        .model = model});
  usage_.used += entry->charge;
  if (!pins_.contains(tensor)) groups_[model].evictable.insert(tensor);
  return entry;
}

void DiskTier::Mark(Entry& entry, uint64_t block) {
  if (entry.present.at(block)) return;
  const uint64_t bytes = std::min(kBlockBytes, entry.size - (block * kBlockBytes));
  entry.present[block] = true;
  entry.bytes += bytes;
  entry.charge += RoundUp(bytes, kPageBytes);
  usage_.used += RoundUp(bytes, kPageBytes);
}

bool DiskTier::MakeRoom(uint64_t bytes, bool for_pin) {
  while (usage_.used + being_written_ + bytes > usage_.capacity) {
    auto victims = groups_ | std::views::values | std::views::filter([&](const Group& group) {
                     return !group.evictable.empty() && (for_pin || group.user.expired());
                   });
    const auto victim = std::ranges::min_element(victims, {}, [](const Group& group) {
      return std::pair(!group.user.expired(), group.last_use);
    });
    if (victim == victims.end()) return false;
    Remove(*(*victim).evictable.begin());
  }
  return true;
}

uint64_t DiskTier::Remove(Digest tensor) {
  const std::shared_ptr<Entry> entry = entries_.extract(tensor).mapped();
  groups_[entry->model].evictable.erase(tensor);
  usage_.used -= entry->charge;
  file_system_.Discard(FileOf(tensor, entry->size).path());
  return entry->charge;
}

void DiskTier::NoteError(const std::string& message) {
  constexpr std::chrono::seconds kBetweenWarnings(10);
  ++usage_.errors;
  usage_.last_error = message;
  if (Clock::now() < quiet_until_) return;
  LogWarning("disk tier: " + message);
  quiet_until_ = Clock::now() + kBetweenWarnings;
}

}  // namespace shardd
