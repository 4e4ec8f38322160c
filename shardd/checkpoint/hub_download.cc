#include "shardd/checkpoint/hub_download.h"

#include <atomic>

#include "shardd/base/parallel.h"
#include "shardd/checkpoint/checkpoint.h"

namespace shardd {
namespace {

// Ends a download because another has failed.
struct Abandoned : std::exception {};

class Downloader {
 public:
  Downloader(const HubRepository& repository, FileSystem& file_system, ProgressCounter& progress)
      : repository_(repository), file_system_(file_system), progress_(progress) {}

  void Download(const std::string& name, const Path& path) {
    try {
      const HubFile remote = repository_.Describe(name);
      // A power loss can leave a file of any length with the wrong bytes in it.
      const uint64_t kept = ResumableBytes(remote, path);
      if (kept > 0 && Complete(name, path, kept).Passes()) return;

      file_system_.Discard(path);
      if (HubFileCheck check = Complete(name, path, 0); !check.Passes()) {
        file_system_.Discard(path);
        check.FailFor(name, repository_.Origin());
      }
    } catch (const Abandoned&) {
      return;
    } catch (...) {
      failed_ = true;
      throw;
    }
  }

 private:
  // Adds the rest to the first `kept` bytes, and hashes all of them.
  HubFileCheck Complete(const std::string& name, const Path& path, uint64_t kept) {
    Advance(0);
    const HubFile remote = repository_.Describe(name);
    HubFileCheck check(remote);
    File file = kept > 0 ? file_system_.Reopen(path) : file_system_.Create(path);
    ReadInPieces(file, 0, kept, [&](uint64_t /*offset*/, std::span<const std::byte> piece) {
      check.Add({reinterpret_cast<const char*>(piece.data()), piece.size()});
      Advance(piece.size());
    });
    const BodyListener write = [&](uint64_t offset, std::string_view piece) {
      file_system_.Write(file, offset, std::as_bytes(std::span(piece)));
      check.Add(piece);
      Advance(piece.size());
    };
    repository_.Stream(name, kept, remote.size - kept, write, [&] { Advance(0); });
    file_system_.Sync(file);
    file.Close();
    return check;
  }

  void Advance(uint64_t bytes) {
    if (failed_) throw Abandoned();
    progress_.Add(bytes);
  }

  const HubRepository& repository_;
  FileSystem& file_system_;
  ProgressCounter& progress_;
  std::atomic<bool> failed_ = false;
};

}  // namespace

uint64_t ResumableBytes(const HubFile& file, const Path& path) {
  std::error_code error;
  if (file.hash.empty() || !is_regular_file(symlink_status(path, error))) return 0;
  const uint64_t size = file_size(path, error);
  return error || size > file.size ? 0 : size;
}

void DownloadFiles(const HubRepository& repository, const std::vector<std::string>& names,
                   FileSystem& file_system, const Path& folder, const ProgressListener& listener) {
  uint64_t total = 0;
  for (const std::string& name : names) total += repository.Size(name);
  ProgressCounter progress("downloading", total, listener);
  Downloader downloader(repository, file_system, progress);
  ForEachInParallel(names.size(), kParallelHubRequests,
                    [&](size_t i) { downloader.Download(names[i], folder / names[i]); });
}

}  // namespace shardd
