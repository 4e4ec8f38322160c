#include "infer-client/weights/uploader.h"

#include <algorithm>
#include <cstring>

#include "shardd/base/error.h"

namespace shardd::infer {
namespace {

// Pinning a page makes it real, so a segment is pinned in spans, as it comes into use.
constexpr uint64_t kSpanBytes = 32 * kMiB;

uint64_t OffsetInSegment(const Leased& lease) {
  return lease.bytes.data() - lease.segment->bytes().data();
}

// One core copies more slowly than PCIe does.
void CopyInParallel(std::span<const std::byte> from, std::byte* to) {
  constexpr size_t kPiece = 256 * kKiB;
#pragma omp parallel for if (from.size() > kPiece)
  for (size_t at = 0; at < from.size(); at += kPiece) {
    std::memcpy(to + at, &from[at], std::min(kPiece, from.size() - at));
  }
}

}  // namespace

void Uploader::Send(const Lease& lease, std::byte* to, Link::Marker* after) {
  bytes_sent_ += lease->bytes.size();
  if (route_ != Route::kBounce && TryToPin(*lease)) {
    SendDirectly(lease, to, after);
  } else if (route_ != Route::kDirect) {
    SendThroughBounce(*lease, to, after);
  } else {
    Fail(ErrorCode::kUnsupported, "this device cannot pin the daemon's memory: use --uploads auto");
  }
}

void Uploader::Reap() {
  while (!flights_.empty() && flights_.front().landed->Reached()) flights_.pop_front();
}

bool Uploader::ReleaseOne() {
  if (flights_.empty()) return false;
  flights_.front().landed->Await();
  flights_.pop_front();
  return true;
}

bool Uploader::TryToPin(const Leased& lease) {
  // Pinning a private mapping would cut it off from what the daemon writes later.
  if (!lease.segment->is_shared()) return false;
  if (!pinned_.contains(lease.segment.get())) {
    std::erase_if(pinned_, [](const auto& entry) { return entry.second.segment.use_count() == 1; });
    pinned_[lease.segment.get()].segment = lease.segment;
  }
  auto& spans = pinned_.at(lease.segment.get()).spans;
  const uint64_t start = OffsetInSegment(lease);
  for (uint64_t at = RoundDown(start, kSpanBytes); at < start + lease.bytes.size();
       at += kSpanBytes) {
    if (!spans.contains(at)) {
      const std::span<const std::byte> rest = lease.segment->bytes().subspan(at);
      spans[at] = link_.Pin(rest.first(std::min(kSpanBytes, rest.size())));
    }
    if (!spans[at]) return false;
  }
  return true;
}

// A copy must not cross from one pinned span into the next.
void Uploader::SendDirectly(const Lease& lease, std::byte* to, Link::Marker* after) {
  const uint64_t start = OffsetInSegment(*lease);
  for (uint64_t done = 0; done < lease->bytes.size();) {
    const uint64_t size =
        std::min(kSpanBytes - ((start + done) % kSpanBytes), lease->bytes.size() - done);
    flights_.push_back(
        {.lease = lease,
         .landed = link_.Upload(lease->bytes.subspan(done, size), to + done, after)});
    link_.ComputeAfter(*flights_.back().landed);
    done += size;
  }
}

void Uploader::SendThroughBounce(const Leased& lease, std::byte* to, Link::Marker* after) {
  if (bounces_.size() < kBounceBuffers) {
    bounces_.push_back({.bytes = link_.AllocatePinned(largest_)});
  } else {
    bounces_.front().emptied->Await();
    std::ranges::rotate(bounces_, bounces_.begin() + 1);
  }
  Bounce& bounce = bounces_.back();
  CopyInParallel(lease.bytes, bounce.bytes.get());
  bounce.emptied = link_.Upload({bounce.bytes.get(), lease.bytes.size()}, to, after);
  link_.ComputeAfter(*bounce.emptied);
}

}  // namespace shardd::infer
