#include "shardd/store/verify.h"

#include <map>
#include <mutex>
#include <ranges>
#include <set>

#include "shardd/base/checksum.h"
#include "shardd/base/parallel.h"
#include "shardd/format/blocks.h"
#include "shardd/store/frames.h"
#include "shardd/store/hold.h"
#include "shardd/store/import_plan.h"
#include "shardd/store/model.h"
#include "shardd/store/names.h"

namespace shardd {
namespace {

uint64_t Fold(const std::vector<uint64_t>& checksums) {
  return Checksum(std::as_bytes(std::span(checksums)));
}

class Verifier {
 public:
  Verifier(const Store& store, const ProgressListener& listener)
      : store_(store), listener_(listener) {}

  std::vector<std::string> Check(const std::string& name, const Digest& id) {
    const std::unique_ptr<Hold> hold = HoldIfWritable(store_, id);
    const Manifest manifest = store_.ReadManifest(id);
    for (const SmallFile& file : manifest.files) {
      Note([&] { InContext(file.name, [&] { store_.ReadSmallObject(file.object); }); });
    }
    std::map<Digest, TensorList> tensors_of;
    for (uint32_t i = 0; const Tensor& tensor : manifest.tensors)
      tensors_of[tensor.object].push_back(i++);
    // A large object is divided, so that every thread has work.
    std::vector<std::span<const uint32_t>> batches;
    for (const TensorList& tensors : tensors_of | std::views::values) {
      for (const auto batch : tensors | std::views::chunk(DivideUp(tensors.size(), 16))) {
        batches.emplace_back(batch);
      }
    }
    ProgressCounter progress("verifying " + name, BytesOf(manifest.tensors), listener_);
    ForEachInParallel(batches.size(), ImportThreads(), [&](size_t i) {
      const Digest& object = manifest.tensors[batches[i].front()].object;
      Note([&] { CheckBytes(manifest, batches[i], progress); }, object);
    });
    Note([&] { CheckChecksums(manifest); });
    damaged_.clear();
    std::ranges::sort(problems_);
    return std::exchange(problems_, {});
  }

  uint64_t bytes_read() const { return bytes_read_; }

 private:
  using Key = std::tuple<Digest, uint64_t, Digest>;  // The object, the offset and the tensor.

  static Key KeyOf(const Tensor& tensor) { return {tensor.object, tensor.offset, tensor.digest}; }

  template <typename Work>
  void Note(const Work& work, const std::optional<Digest>& object = std::nullopt) {
    try {
      work();
    } catch (const Error& error) {
      if (error.code() == ErrorCode::kUnavailable) throw;
      const std::scoped_lock lock(mutex_);
      if (!object || damaged_.insert(*object).second) problems_.emplace_back(error.what());
    }
  }

  void CheckBytes(const Manifest& manifest, std::span<const uint32_t> tensors,
                  ProgressCounter& progress) {
    const Digest& name = manifest.tensors[tensors.front()].object;
    const Object& object = manifest.objects.at(name);
    std::optional<File> file;
    for (const uint32_t i : tensors) {
      const Tensor& tensor = manifest.tensors[i];
      if (const std::scoped_lock lock(mutex_); sound_.contains(KeyOf(tensor))) {
        progress.Add(tensor.size);
        continue;
      }
      Hasher hasher;
      std::vector<uint64_t> checksums;
      InContext(DescribeTensor(manifest, tensor), [&] {
        if (!file) {
          file = store_.OpenObject(name);
          if (object.compressed) file->DropFromCache();
        }
        if (!object.compressed) file->DropFromCache(tensor.offset, tensor.size);
        ReadFromObject(*file, object, tensor, [&](uint64_t, auto piece) {
          hasher.Add(piece);
          checksums.append_range(BlockChecksums(piece));
          progress.Add(piece.size());
        });
        if (hasher.Finish() != tensor.digest) {
          Fail(ErrorCode::kCorrupt, "{} does not match its SHA-256", file->path().native());
        }
      });
      const std::scoped_lock lock(mutex_);
      sound_[KeyOf(tensor)] = Fold(checksums);
      bytes_read_ += tensor.size;
    }
  }

  void CheckChecksums(const Manifest& manifest) const {
    const Checksums checksums(manifest);
    const File file = store_.OpenObject(manifest.checksums);
    for (const auto& [i, tensor] : manifest.tensors | std::views::enumerate) {
      const auto sound = sound_.find(KeyOf(tensor));
      if (sound != sound_.end() && sound->second != Fold(checksums.Read(file, i, 0, tensor.size))) {
        Fail(ErrorCode::kCorrupt, "{} has a wrong checksum for tensor {}", file.path().native(),
             tensor.name);
      }
    }
  }

  const Store& store_;
  const ProgressListener& listener_;
  std::mutex mutex_;
  std::map<Key, uint64_t> sound_;  // With the checksum of their blocks' checksums.
  std::set<Digest> damaged_;
  std::vector<std::string> problems_;
  uint64_t bytes_read_ = 0;
};

}  // namespace

v1::VerifyReport Verify(const Store& store, const std::vector<std::string>& names,
                        const ProgressListener& listener) {
  Verifier verifier(store, listener);
  v1::VerifyReport report;
  for (const std::string& name : names) {
    std::optional<Named> model;
    std::vector<std::string> problems;
    try {
      model = Names(store).FindAfresh(name);
      if (!model) continue;
      problems = verifier.Check(name, model->id);
    } catch (const Error& error) {
      if (error.code() == ErrorCode::kUnavailable) throw;
      problems = {error.what()};
    }
    // gc may have been at work before the hold was there, and a name can come back after that.
    if (model && !problems.empty() && Names(store).FindAfresh(name) != model) continue;
    v1::VerifyReport::Model& checked = *report.add_models();
    checked.set_name(name);
    checked.mutable_problems()->Assign(problems.begin(), problems.end());
  }
  report.set_bytes_read(verifier.bytes_read());
  return report;
}

}  // namespace shardd
