#include "shardd/base/file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>

#include "shardd/base/error.h"
#include "shardd/base/size.h"

namespace shardd {

File File::Open(const Path& path) {
  Descriptor descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!descriptor) FailSystem("open", path.native());
  return {std::move(descriptor), path};
}

File File::OpenDirect(const Path& path) {
  Descriptor descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_DIRECT));
  return descriptor ? File(std::move(descriptor), path) : Open(path);
}

FileVersion File::Version() const {
  struct stat status{};
  if (fstat(descriptor(), &status) != 0) FailSystem("inspect", path_.native());
  return {.device = status.st_dev,
          .inode = status.st_ino,
          .size = static_cast<uint64_t>(status.st_size),
          .modified_ns = (status.st_mtim.tv_sec * 1'000'000'000) + status.st_mtim.tv_nsec};
}

size_t File::ReadUpTo(uint64_t offset, std::span<std::byte> into) const {
  size_t done = 0;
  while (done < into.size()) {
    const ssize_t count = pread(descriptor(), into.data() + done, into.size() - done,
                                static_cast<off_t>(offset + done));
    if (count == 0) break;
    if (count > 0) {
      done += count;
    } else if (errno == EINVAL && done % kPageBytes != 0) {
      break;  // A direct read reached the end of the file, and the next would not be aligned.
    } else if (errno != EINTR) {
      FailSystem("read", path_.native());
    }
  }
  return done;
}

void File::Read(uint64_t offset, std::span<std::byte> into) const {
  if (ReadUpTo(offset, into) < into.size()) {
    Fail(ErrorCode::kCorrupt, "{} is truncated: it ends before byte {}", path_.native(),
         offset + into.size());
  }
}

std::string File::Read(uint64_t offset, size_t length) const {
  std::string bytes(length, '\0');
  Read(offset, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

bool File::Holds(uint64_t offset, std::span<const std::byte> bytes) const {
  thread_local std::vector<std::byte> own;
  own.resize(bytes.size());
  return ReadUpTo(offset, own) == own.size() &&
         (own.empty() || std::memcmp(own.data(), bytes.data(), own.size()) == 0);
}

void File::DropFromCache(uint64_t offset, uint64_t length) const {
  posix_fadvise(descriptor(), static_cast<off_t>(offset), static_cast<off_t>(length),
                POSIX_FADV_DONTNEED);
}

void File::Close() {
  if (close(descriptor_.Release()) != 0) FailSystem("write", path_.native());
}

std::string ReadFile(const Path& path) {
  const File file = File::Open(path);
  std::string content(file.Version().size + kPageBytes, '\0');
  size_t size = 0;
  while (true) {
    size += file.ReadUpTo(size, std::as_writable_bytes(std::span(content).subspan(size)));
    if (size < content.size()) break;
    content.resize(2 * size);
  }
  content.resize(size);
  return content;
}

std::vector<std::string> ListFolder(const Path& folder) {
  std::vector<std::string> names;
  std::error_code status;
  for (std::filesystem::directory_iterator entry(folder, status), end; !status && entry != end;
       entry.increment(status)) {
    names.push_back(entry->path().filename());
  }
  if (status) FailSystem("list", folder.native(), status.value());
  std::ranges::sort(names);
  return names;
}

}  // namespace shardd
