#include "shardd/cache/read_pool.h"

#include <algorithm>

#include "shardd/cache/disk_tier.h"
#include "shardd/cache/origin_watch.h"

namespace shardd {
namespace {

// Enough that a disk stays busy while some of them check what they have read.
constexpr int kThreads = 16;

const Tensor& TensorOf(const ReadPool::Job& job) {
  return job.model->manifest().tensors[job.extent.blocks.tensor];
}

}  // namespace

ReadPool::ReadPool(ReadMethod method, Sources sources) : sources_(std::move(sources)) {
  Reader::Create(method);  // Fails here, while no thread is running yet.
  if (sources_.disk != nullptr) Start(disk_, method);
  if (sources_.ask_peers) Start(peers_, ReadMethod::kPread);
  Start(origin_, method);
}

ReadPool::~ReadPool() {
  for (Stage* stage : {&disk_, &peers_, &origin_}) {
    stage->jobs.Close();
    stage->threads.clear();
  }
}

void ReadPool::Submit(Job job) {
  const bool is_on_disk =
      sources_.disk != nullptr && sources_.disk->Has(TensorOf(job), job.extent.blocks);
  Stage& stage = is_on_disk ? disk_ : StageAfterDisk(job);
  stage.Push(std::move(job));
}

ReadPool::Totals ReadPool::totals() const {
  const std::scoped_lock lock(mutex_);
  return totals_;
}

void ReadPool::Stage::Push(Job job) {
  const bool urgent = job.extent.file_length <= kSmallRead;
  jobs.Push(std::move(job), urgent);
}

void ReadPool::Start(Stage& stage, ReadMethod method) {
  for (int i = 0; i < kThreads; ++i) {
    std::unique_ptr<Reader> reader;
    try {
      reader = Reader::Create(method);
    } catch (const Error&) {
      reader = Reader::Create(ReadMethod::kPread);  // Rings count against a limit of locked memory.
    }
    stage.threads.emplace_back([this, &stage, reader = std::move(reader)] {
      while (std::optional<Job> job = stage.jobs.Pop()) Run(stage, std::move(*job), *reader);
    });
  }
}

void ReadPool::Run(const Stage& stage, Job job, Reader& reader) {
  std::expected<uint64_t, Error> outcome;
  std::span<const std::byte> bytes;
  CountReader(+1);
  try {
    const std::span<std::byte> pages = job.place.Populated().first(job.extent.file_length);
    bytes = InContext(DescribeTensor(job.model->manifest(), TensorOf(job)), [&] {
      return (this->*stage.step)(job, pages, std::bind_front(&Reader::Read, &reader));
    });
    if (!bytes.empty()) outcome = bytes.data() - pages.data();
  } catch (const std::exception& exception) {
    outcome = std::unexpected(Error::From(exception));
  }
  CountReader(-1);
  if (outcome && bytes.empty() && &stage != &origin_) {
    Stage& next = &stage == &disk_ ? StageAfterDisk(job) : origin_;
    next.Push(std::move(job));
    return;
  }
  if (outcome) {
    if (sources_.disk != nullptr && &stage != &disk_)
      sources_.disk->Write(*job.model, job.extent.blocks, bytes);
    const std::scoped_lock lock(mutex_);
    totals_.bytes += job.extent.file_length;
    totals_.*stage.total += bytes.size();
  }
  job.done(std::move(outcome));
}

ReadPool::Stage& ReadPool::StageAfterDisk(const Job& job) {
  return sources_.ask_peers && job.may_ask_peers ? peers_ : origin_;
}

void ReadPool::CountReader(int change) {
  const std::scoped_lock lock(mutex_);
  if (readers_ > 0) totals_.busy_seconds += SecondsSince(last_change_);
  last_change_ = Clock::now();
  readers_ += change;
}

std::span<const std::byte> ReadPool::FromDisk(const Job& job, std::span<std::byte> pages,
                                              const PageReader& read) const {
  const Range& blocks = job.extent.blocks;
  return pages.first(sources_.disk->Read(TensorOf(job), blocks, pages, read) ? blocks.length : 0);
}

std::span<const std::byte> ReadPool::FromPeers(const Job& job, std::span<std::byte> pages,
                                               const PageReader& /*read*/) const {
  const std::span<std::byte> place = pages.first(job.extent.blocks.length);
  return place.first(sources_.ask_peers(*job.model, job.extent.blocks, place) ? place.size() : 0);
}

std::span<const std::byte> ReadPool::FromOrigin(const Job& job, std::span<std::byte> pages,
                                                const PageReader& read) const {
  if (sources_.watch == nullptr) return job.model->Read(job.extent, pages, read);
  std::span<const std::byte> bytes;
  sources_.watch->Persist(job.submitted + sources_.watch->timeout(),
                          [&] { bytes = job.model->Read(job.extent, pages, read); });
  return bytes;
}

}  // namespace shardd
