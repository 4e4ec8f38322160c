#include "shardd/store/import_plan.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <ranges>
#include <set>
#include <thread>

#include "shardd/base/parallel.h"
#include "shardd/base/utf8.h"
#include "shardd/store/known_tensors.h"

namespace shardd {
namespace {

// A file for each shard lets gc free a model shard by shard, but tiny shards are packed together.
constexpr uint64_t kTinyShard = 256 * kKiB;
constexpr uint64_t kPackBytes = 8 * kMiB;
constexpr size_t kPackTensors = 4096;

using Copy = ImportPlan::Copy;

// The tensors of one file that one thread takes at a time, and that share a new object.
struct Batch {
  size_t file = 0;
  bool contiguous = true;
  std::vector<TensorList> shards;
  size_t count = 0;
  uint64_t bytes = 0;
  bool takes_more = true;
  bool may_have_twins = false;

  TensorList lacking;
  bool found_damage = false;
  std::optional<Copy> copy;
};

File OpenSourceOf(const PlanInputs& in, const Copy& copy) {
  const Tensor& first = in.checkpoint.manifest.tensors[copy.tensors.front()];
  return File::Open(in.folder.PathOf(in.checkpoint.FileOf(first)));
}

TensorSource TensorsIn(const PlanInputs& in, const File& file) {
  return [&](uint32_t i, const PieceListener& listener) {
    in.checkpoint.ReadTensor(file, in.checkpoint.manifest.tensors[i], listener);
  };
}

class Planner {
 public:
  Planner(const PlanInputs& inputs, ImportPlan& plan)
      : in_(inputs),
        source_(inputs.checkpoint.manifest),
        plan_(plan),
        manifest_(plan.manifest = source_),
        known_(inputs.store, inputs.mode, inputs.name),
        progress_("importing", BytesOf(source_.tensors), inputs.listener),
        io_(inputs.store, manifest_, inputs.checksum_object.file(),
            [this](uint64_t) { progress_.Add(0); }) {}

  void Run() {
    Divide();
    LookForTwins();
    ForEachBatch([&](Batch& batch) {
      Hash(batch);
      Reuse(batch);
      if (batch.may_have_twins) return;
      if (!plan_.files[batch.file].adoption || !batch.contiguous) PlaceInCopy(batch);
      if (in_.write_at_once) DropFromCache(batch);
    });
    DecideAdoptions();
    FindTwins();
    ForEachBatch([&](Batch& batch) {
      if (!batch.copy && IsCopied(batch)) PlaceInCopy(batch);
    });
    Finish();
  }

 private:
  template <typename Work>
  void ForEachBatch(const Work& work) {
    ForEachInParallel(batches_.size(), ImportThreads(), [&](size_t i) { work(batches_[i]); });
  }

  void Divide() {
    std::map<std::string_view, size_t> numbers;
    for (const ImportPlan::File& file : plan_.files) numbers.emplace(file.name, numbers.size());
    using Lane = std::pair<size_t, bool>;  // The file, and whether its tensors are contiguous.
    std::map<Lane, size_t> last_batch;
    for (const Shard& shard : source_.shards) {
      std::map<Lane, TensorList> parts;
      for (uint32_t i = shard.first; i < shard.first + shard.count; ++i) {
        const size_t file = numbers.at(in_.checkpoint.FileOf(source_.tensors[i]));
        parts[{file, in_.checkpoint.IsContiguous(source_.tensors[i])}].push_back(i);
        plan_.files[file].tensors.push_back(i);
      }
      for (auto& [lane, part] : parts) {
        const uint64_t bytes = BytesIn(part);
        if (!last_batch.contains(lane) || !batches_[last_batch[lane]].takes_more ||
            bytes >= kTinyShard) {
          last_batch[lane] = batches_.size();
          batches_.push_back({.file = lane.first, .contiguous = lane.second});
        }
        Batch& batch = batches_[last_batch[lane]];
        batch.count += part.size();
        batch.bytes += bytes;
        batch.takes_more =
            bytes < kTinyShard && batch.bytes < kPackBytes && batch.count < kPackTensors;
        batch.shards.push_back(std::move(part));
      }
    }
    // A tensor's hash takes one thread, so the largest must not be left until last.
    std::ranges::stable_sort(batches_, std::greater(), &Batch::bytes);
  }

  uint64_t BytesIn(const TensorList& tensors) const {
    uint64_t bytes = 0;
    for (const uint32_t tensor : tensors) bytes += source_.tensors[tensor].size;
    return bytes;
  }

  void Hash(const Batch& batch) {
    const std::string& name = plan_.files[batch.file].name;
    const File file = File::Open(in_.folder.PathOf(name));
    const bool is_read_once = plan_.files[batch.file].adoption && batch.contiguous;
    for (const uint32_t i : batch.shards | std::views::join) {
      Hasher hasher;
      in_.checkpoint.ReadTensor(file, source_.tensors[i], [&](uint64_t offset, auto piece) {
        hasher.Add(piece);
        io_.checksums().Record(in_.checksum_object, i, offset, piece);
        progress_.Add(piece.size());
        if (is_read_once && offset > 0 && offset % kCachedBytes == 0) {
          file.DropFromCache(source_.tensors[i].offset, offset);
        }
      });
      manifest_.tensors[i].digest = hasher.Finish();
    }
    in_.folder.CheckUnchanged(name, file);
  }

  void DropFromCache(const Batch& batch) const {
    const File file = File::Open(in_.folder.PathOf(plan_.files[batch.file].name));
    for (const uint32_t i : batch.shards | std::views::join) {
      const Tensor& tensor = source_.tensors[i];
      if (tensor.size >= kTinyShard) file.DropFromCache(tensor.offset, tensor.size);
    }
  }

  // Damage anywhere in an object makes the batch do without it. Its copy then has the object's
  // name, if the same source made that, and so repairs every model that uses it.
  void Reuse(Batch& batch) {
    std::map<Digest, std::pair<const Object*, TensorList>> found;
    for (TensorList shard : batch.shards) {
      std::vector<std::pair<uint32_t, KnownTensors::Place>> places;
      std::ranges::stable_sort(shard, std::greater(),
                               [&](auto i) { return source_.tensors[i].size; });
      for (const uint32_t i : shard) {
        const std::vector<KnownTensors::Place> choices = known_.Find(manifest_.tensors[i]);
        const auto near = std::ranges::find_if(choices, [&](const KnownTensors::Place& place) {
          return found.contains(place.name) ||
                 (!places.empty() && places[0].second.name == place.name);
        });
        if (choices.empty()) {
          batch.lacking.push_back(i);
        } else {
          places.emplace_back(i, near == choices.end() ? choices.front() : *near);
        }
      }
      for (const auto& [i, place] : places) {
        if (places.size() < shard.size() && source_.tensors[i].size < KnownTensors::kSmall) {
          batch.lacking.push_back(i);
          continue;
        }
        manifest_.tensors[i].object = place.name;
        manifest_.tensors[i].offset = place.offset;
        found[place.name].first = place.object;
        found[place.name].second.push_back(i);
      }
    }
    for (const auto& [name, use] : found) {
      if (IsInStore(name, *use.first, use.second)) {
        const std::scoped_lock lock(mutex_);
        objects_.emplace(name, *use.first);
      } else {
        batch.lacking.append_range(use.second);
        batch.found_damage = true;
      }
    }
    std::ranges::sort(batch.lacking);
  }

  bool IsInStore(const Digest& name, const Object& object, const TensorList& tensors) const {
    const Path path = in_.store.PathOf(name);
    std::error_code ignored;
    return (in_.mode != ImportMode::kMove || hard_link_count(path, ignored) == 1) &&
           io_.IsIntact(path, object, tensors);
  }

  void PlaceInCopy(Batch& batch) {
    Copy copy;
    std::ranges::copy_if(batch.lacking, std::back_inserter(copy.tensors),
                         [&](uint32_t i) { return !twins_.contains(i); });
    if (copy.tensors.empty()) return;
    copy.object.compressed = in_.compress;
    copy.name = PlaceInNewObject(manifest_, copy.tensors, copy.object);
    if (IsInStore(copy.name, copy.object, copy.tensors)) {
      copy.state = Copy::State::kInStore;
    } else if (io_.IsIntact(in_.workspace / copy.name.Hex(), copy.object, copy.tensors)) {
      copy.state = Copy::State::kInWorkspace;
    } else if (in_.write_at_once) {
      WriteCopy(in_, io_, copy);
    }
    if (copy.object.size == 0) copy.object.size = CompressedSize(copy);
    batch.copy = std::move(copy);
  }

  // The manifest and the room check need it, even when nothing may be written yet.
  uint64_t CompressedSize(const Copy& copy) const {
    const Path path = copy.state == Copy::State::kInStore ? in_.store.PathOf(copy.name)
                                                          : in_.workspace / copy.name.Hex();
    // gc may have just taken it.
    std::error_code absent;
    const uint64_t size = copy.state == Copy::State::kAbsent ? 0 : file_size(path, absent);
    if (size > 0 && !absent) return size;
    const File file = OpenSourceOf(in_, copy);
    return io_.MeasureCompressed(copy.tensors, TensorsIn(in_, file));
  }

  bool IsCopied(const Batch& batch) const {
    return !batch.contiguous || !plan_.files[batch.file].whole;
  }

  // A twin has the bytes of an earlier tensor of its file, as a tied head does. One that starts
  // like such a tensor is placed only when all are hashed, so no object depends on the threads'
  // timing.
  void LookForTwins() {
    using Likeness = std::tuple<size_t, uint64_t, Digest>;  // The file, the size and the start.
    std::map<uint32_t, std::pair<Likeness, Batch*>> large;
    ForEachBatch([&](Batch& batch) {
      const File file = File::Open(in_.folder.PathOf(plan_.files[batch.file].name));
      for (const uint32_t i : batch.shards | std::views::join) {
        const Tensor& tensor = source_.tensors[i];
        if (tensor.size < KnownTensors::kSmall) continue;
        const Digest start =
            batch.contiguous ? Digest::Of(file.Read(tensor.offset, 256)) : Digest();
        const std::scoped_lock lock(mutex_);
        large[i] = {{batch.file, tensor.size, start}, &batch};
      }
    });
    std::map<Likeness, uint32_t> first_like;
    for (const auto& [i, entry] : large) {
      const auto [first, is_new] = first_like.emplace(entry.first, i);
      if (is_new) continue;
      entry.second->may_have_twins = true;
      lookalikes_[i] = first->second;
      lookalikes_[first->second] = first->second;
    }
  }

  void FindTwins() {
    std::set<uint32_t> copied;
    for (const Batch& batch : batches_) {
      for (const uint32_t i : batch.lacking) {
        if (IsCopied(batch) && lookalikes_.contains(i)) copied.insert(i);
      }
    }
    std::map<std::pair<uint32_t, Digest>, uint32_t> originals;
    for (const uint32_t i : copied) {
      const auto [original, is_new] =
          originals.emplace(std::pair(lookalikes_[i], manifest_.tensors[i].digest), i);
      if (!is_new) twins_[i] = original->second;
    }
  }

  // A file that is mostly known would keep a second copy alive.
  void DecideAdoptions() {
    std::vector<bool> wanted(plan_.files.size());
    for (const Batch& batch : batches_) {
      plan_.files[batch.file].new_bytes += BytesIn(batch.lacking);
      if (batch.found_damage || (in_.mode == ImportMode::kLink && !batch.lacking.empty())) {
        wanted[batch.file] = true;
      }
    }
    for (size_t i = 0; i < plan_.files.size(); ++i) {
      ImportPlan::File& file = plan_.files[i];
      if (file.adoption && (wanted[i] || file.new_bytes > in_.folder.Size(file.name) / 10 * 9 ||
                            file.new_bytes == BytesIn(file.tensors))) {
        PlaceInOwnFile(file, *file.adoption);
      }
    }
  }

  void PlaceInOwnFile(ImportPlan::File& file, Adoption adoption) {
    Object object{.size = in_.folder.Size(file.name)};
    if (adoption == Adoption::kHubBlob) object.link = Object::Link::kHubBlob;
    if (adoption == Adoption::kPlainLink) object.link = Object::Link::kPlainFile;
    if (object.link != Object::Link::kNone) {
      object.linked_from = CheckUtf8(canonical(in_.folder.PathOf(file.name)), "the file");
    }
    TensorList ranges = file.tensors;
    std::erase_if(ranges, [&](auto i) { return !in_.checkpoint.IsContiguous(source_.tensors[i]); });
    if (ranges.empty()) return;

    // A link must never take the place of a file that the store has to itself.
    Hasher layout;
    layout.Add(std::format("{} {} {}\n", adoption == Adoption::kMove ? "moved" : "file",
                           object.size, object.linked_from));
    for (const uint32_t i : ranges) {
      manifest_.tensors[i].offset = source_.tensors[i].offset;
      layout.Add(
          std::format("{} {}\n", source_.tensors[i].offset, manifest_.tensors[i].digest.Hex()));
    }
    file.whole = layout.Finish();
    for (const uint32_t i : ranges) manifest_.tensors[i].object = *file.whole;
    objects_[*file.whole] = std::move(object);
  }

  void Finish() {
    for (const auto& [twin, first] : twins_) {
      manifest_.tensors[twin].object = manifest_.tensors[first].object;
      manifest_.tensors[twin].offset = manifest_.tensors[first].offset;
    }
    for (Batch& batch : batches_) {
      if (!batch.copy) continue;
      objects_[batch.copy->name] = batch.copy->object;
      plan_.files[batch.file].copies.push_back(std::move(*batch.copy));
    }
    for (const Tensor& tensor : manifest_.tensors) {
      manifest_.objects.try_emplace(tensor.object, objects_.at(tensor.object));
    }
    Hasher checksums;
    checksums.Add("checksums ");
    for (const Tensor& tensor : manifest_.tensors) checksums.Add(tensor.digest.Bytes());
    manifest_.checksums = checksums.Finish();
  }

  const PlanInputs& in_;
  const Manifest& source_;
  ImportPlan& plan_;
  Manifest& manifest_;
  KnownTensors known_;
  ProgressCounter progress_;
  TensorIo io_;
  std::vector<Batch> batches_;

  std::mutex mutex_;
  std::map<Digest, Object> objects_;
  std::map<uint32_t, uint32_t> lookalikes_;  // With the first tensor that each looks like.
  std::map<uint32_t, uint32_t> twins_;       // With the tensor that stands for each.
};

}  // namespace

size_t ImportThreads() {
  return std::clamp<size_t>(std::thread::hardware_concurrency() + 4, 4, 24);
}

void CompletePlan(const PlanInputs& inputs, ImportPlan& plan) { Planner(inputs, plan).Run(); }

void WriteCopy(const PlanInputs& inputs, const TensorIo& io, Copy& copy) {
  if (copy.state != Copy::State::kAbsent) return;
  const File file = OpenSourceOf(inputs, copy);
  copy.object.size = io.Write(copy.object, copy.tensors, file.path(), TensorsIn(inputs, file),
                              inputs.workspace / copy.name.Hex());
  copy.state = Copy::State::kInWorkspace;
}

}  // namespace shardd
