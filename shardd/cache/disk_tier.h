#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>

#include "shardd/base/timeline.h"
#include "shardd/cache/tensor_file.h"

namespace shardd {

// The node's cache on a local disk, keyed by content. Its files are all its state, so it outlasts a
// restart. No failure of the disk is ever thrown: the bytes are then simply not there. Thread-safe.
//
// A pass is a cyclic scan, so a model never evicts its own bytes, nor those of another that is in
// use: what it got in first stays as a fixed share. Room comes from the idle model that has been
// unused for longest.
class DiskTier {
 public:
  struct Usage {
    uint64_t capacity = 0;
    uint64_t used = 0;
    uint64_t pinned = 0;
    uint64_t errors = 0;
    std::string last_error;
  };

  DiskTier(Path folder, uint64_t capacity, FileSystem& file_system = FileSystem::Real());

  // Says that a model is in use, for as long as `model` lives.
  void Claim(const std::shared_ptr<const Model>& model);
  // Sets room aside for all of a model, for as long as the result lives, or fails with the sizes.
  // Its writes may then evict anything that is not pinned.
  std::shared_ptr<void> Pin(const Manifest& manifest);

  // These three take whole blocks. Read puts them at the start of `pages`.
  bool Has(const Tensor& tensor, const Range& blocks) const;
  bool Read(const Tensor& tensor, const Range& blocks, std::span<std::byte> pages,
            const PageReader& read);
  void Write(const Model& model, const Range& blocks, std::span<const std::byte> bytes);

  uint64_t BytesOf(const Digest& tensor) const;
  // Removes what is not pinned, and returns the bytes that it freed.
  uint64_t Evict(const Manifest& manifest);
  // Forgets the files that someone has deleted or cut short.
  void Reconcile();
  // Makes what has been written durable.
  void Sync();

  Usage usage() const;

 private:
  struct Entry {
    uint64_t size = 0;
    std::vector<bool> present;  // For each block.
    uint64_t bytes = 0;         // In those.
    uint64_t charge = 0;        // Against the capacity.
    Digest model;               // The last to claim it.
  };

  struct Group {
    std::set<Digest> evictable;
    std::weak_ptr<const Model> user;
    uint64_t last_use = 0;
  };

  void Load(const std::string& name);
  TensorFile FileOf(const Digest& tensor, uint64_t size) const { return {folder_, tensor, size}; }

  // These need the mutex held.
  bool Covers(const Digest& tensor, const Range& blocks) const;
  const std::shared_ptr<Entry>& Admit(const Digest& tensor, uint64_t size, const Digest& model);
  void Mark(Entry& entry, uint64_t block);
  bool MakeRoom(uint64_t bytes, bool for_pin);
  uint64_t Remove(Digest tensor);
  void NoteError(const std::string& message);

  const Path folder_;
  FileSystem& file_system_;
  mutable std::mutex mutex_;
  Usage usage_;
  uint64_t being_written_ = 0;
  std::map<Digest, std::shared_ptr<Entry>> entries_;
  std::map<Digest, Group> groups_;  // By model.
  std::map<Digest, int> pins_;
  uint64_t clock_ = 0;
  Clock::time_point rest_until_;
  Clock::time_point quiet_until_;
};

}  // namespace shardd
