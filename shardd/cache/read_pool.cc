#include "shardd/cache/read_pool.h"

#include <algorithm>

#include "shardd/format/blocks.h"

namespace shardd {
namespace {

// Enough that the disk stays busy while some of them check what they have read.
constexpr int kThreads = 16;

}  // namespace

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
    InContext(DescribeTensor(job.model->manifest(), tensor), [&] {
      job.model->Read(extent, job.place.Populated().first(extent.file_length),
                      std::bind_front(&Reader::Read, &reader));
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
