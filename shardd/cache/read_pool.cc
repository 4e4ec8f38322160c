#include "shardd/cache/read_pool.h"

#include <algorithm>

#include "shardd/format/blocks.h"

namespace shardd {
namespace {

// Enough that the disk stays busy while some of them check what they have read.
constexpr int kThreads = 16;

}  // namespace

Extent Extent::Around(const Tensor& tensor, const Range& range) {
  const uint64_t start = RoundDown(range.offset, kBlockBytes);
  const uint64_t end = std::min(RoundUp(range.offset + range.length, kBlockBytes), tensor.size);
  const uint64_t file_offset = RoundDown(tensor.offset + start, kPageBytes);
  return {.blocks = {.tensor = range.tensor, .offset = start, .length = end - start},
          .file_offset = file_offset,
          .file_length = RoundUp(tensor.offset + end, kPageBytes) - file_offset,
          .lead = tensor.offset + start - file_offset};
}

ReadPool::ReadPool(ReadMethod method) {
  std::vector<std::unique_ptr<Reader>> readers(kThreads);
  std::ranges::generate(readers, [&] { return Reader::Create(method); });
  for (std::unique_ptr<Reader>& reader : readers) {
    threads_.emplace_back([this, reader = std::move(reader)] {
      while (const std::optional<Job> job = jobs_.Pop()) Run(*reader, *job);
    });
  }
}

ReadPool::~ReadPool() { jobs_.Close(); }

void ReadPool::Submit(Job job) {
  const bool urgent = job.extent.file_length <= kSmallRead;
  jobs_.Push(std::move(job), urgent);
}

ReadPool::Totals ReadPool::totals() const {
  const std::scoped_lock lock(mutex_);
  return totals_;
}

void ReadPool::Run(Reader& reader, const Job& job) {
  const Extent& extent = job.extent;
  const Tensor& tensor = job.model->manifest().tensors[extent.blocks.tensor];
  std::optional<Error> failure;
  CountReader(+1, 0);
  try {
    InContext("tensor " + tensor.name, [&] {
      // Opened for each read: a model can have more objects than a process has descriptors.
      const File file = File::OpenDirect(job.model->PathOf(tensor));
      const std::span<std::byte> pages = job.place.Populated().first(extent.file_length);
      const uint64_t needed = extent.lead + extent.blocks.length;
      if (reader.Read(file, extent.file_offset, pages) < needed) {
        Fail(ErrorCode::kCorrupt, "{} is truncated: it ends before byte {}", file.path().native(),
             extent.file_offset + needed);
      }
      job.model->Check(extent.blocks.tensor, extent.blocks.offset,
                       pages.subspan(extent.lead, extent.blocks.length), file);
    });
  } catch (const std::exception& exception) {
    failure = Error::From(exception);
  }
  CountReader(-1, extent.file_length);
  job.done(failure);
}

void ReadPool::CountReader(int change, uint64_t bytes) {
  const std::scoped_lock lock(mutex_);
  if (readers_ > 0) totals_.busy_seconds += SecondsSince(last_change_);
  last_change_ = Clock::now();
  readers_ += change;
  totals_.bytes += bytes;
}

}  // namespace shardd
