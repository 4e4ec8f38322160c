#include "shardd/client/grpc_channel.h"

#include <malloc.h>

#include <condition_variable>
#include <cstring>
#include <mutex>
#include <ranges>
#include <thread>
#include <unordered_map>

#include "shardd/client/chunks.h"
#include "shardd/client/grpc_status.h"
#include "shardd/client/own_bytes.h"
#include "shardd/client/requests.h"

namespace shardd {
namespace {

// gRPC allocates a buffer for each read. Left to itself, malloc gives those back to the kernel and
// faults them in again, which costs a third of the speed.
void KeepFreedBuffers() {
  // NOLINTBEGIN(concurrency-mt-unsafe): glibc takes its lock.
  mallopt(M_TRIM_THRESHOLD, 32 * kMiB);
  mallopt(M_MMAP_THRESHOLD, 8 * kMiB);
  // NOLINTEND(concurrency-mt-unsafe)
}

class GrpcChannel : public Channel {
 public:
  GrpcChannel(v1::Daemon::Stub& stub, std::string daemon_name, bool is_within_host,
              const Digest& model, WindowRequest window)
      : daemon_name_(std::move(daemon_name)),
        meter_(is_within_host),
        stream_(stub.Read(&context_)) {
    stream_->Write(AttachRequest(model, window));
    v1::ReadReply reply;
    Receive(reply);
    window_ = reply.window();
    receiver_ = std::jthread([this] { ReceiveChunks(); });
  }

  ~GrpcChannel() override { context_.TryCancel(); }

  uint64_t window() const override { return window_; }

  void Request(std::span<const Fetch> fetches) override {
    {
      const std::scoped_lock lock(mutex_);
      for (const Fetch& fetch : fetches) transfers_[fetch.id].fetch = fetch;
    }
    const std::scoped_lock lock(write_mutex_);
    for (const auto some : fetches | std::views::chunk(kMostInRequest)) {
      v1::ReadRequest request = FetchRequest(some);
      for (v1::Fetch& fetch : *request.mutable_fetch())
        fetch.set_compress(meter_.PrefersCompression(fetch.length()));
      if (!finished_) stream_->Write(request);
    }
  }

  Lease Await(uint64_t id) override {
    std::unique_lock lock(mutex_);
    const Transfer& transfer = transfers_.at(id);
    changed_.wait(lock, [&] { return transfer.complete || failure_; });
    if (!transfer.complete) {
      // The channel may stay for the sake of its kept leases, which need no ring.
      transfers_.clear();
      streamed_ = Arena();
      std::rethrow_exception(failure_);
    }
    return std::move(transfers_.extract(id).mapped().place.lease);
  }

 private:
  // Until it is complete, only the receiver touches its place.
  struct Transfer {
    Fetch fetch;
    OwnBytes place;
    ChunkSink sink;
    bool complete = false;
  };

  void Receive(v1::ReadReply& reply) {
    if (!stream_->Read(&reply)) {
      const std::scoped_lock lock(write_mutex_);
      finished_ = true;
      CheckGrpcStatus(stream_->Finish(), daemon_name_);
      Fail(ErrorCode::kUnavailable, "{} ended the session", daemon_name_);
    }
    ThrowAnyFailure(reply);
  }

  void ReceiveChunks() {
    try {
      for (v1::ReadReply reply;;) {
        Receive(reply);
        if (!ShowAnyNotice(reply)) Store(reply.id(), reply.chunk());
        reply.Clear();  // Frees gRPC's buffers while they are still in the cache.
      }
    } catch (...) {
      context_.TryCancel();  // A daemon that is still there takes its window back.
      const std::scoped_lock lock(mutex_);
      failure_ = std::current_exception();
      changed_.notify_all();
    }
  }

  void Store(uint64_t id, const v1::Chunk& chunk) {
    std::unique_lock lock(mutex_);
    const auto found = transfers_.find(id);
    if (found == transfers_.end() || found->second.complete) {
      Fail(ErrorCode::kInvalid, "{} sent bytes that were not asked for", daemon_name_);
    }
    Transfer& transfer = found->second;
    lock.unlock();

    if (!transfer.place.lease) {
      const Fetch& fetch = transfer.fetch;
      transfer.place =
          OwnBytes::Allocate(fetch.keep ? kept_ : streamed_, fetch.range.length, fetch.keep);
      transfer.sink = ChunkSink(transfer.place.writable);
    }
    transfer.sink.Add(chunk, daemon_name_, meter_);
    if (!transfer.sink.is_full()) return;
    lock.lock();
    transfer.complete = true;
    changed_.notify_all();
  }

  std::string daemon_name_;
  LinkMeter meter_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientReaderWriter<v1::ReadRequest, v1::ReadReply>> stream_;
  std::mutex write_mutex_;  // gRPC forbids a write during or after Finish.
  bool finished_ = false;
  uint64_t window_ = 0;
  Arena kept_;
  Arena streamed_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::unordered_map<uint64_t, Transfer> transfers_;
  std::exception_ptr failure_;
  std::jthread receiver_;
};

}  // namespace

std::unique_ptr<Channel> OpenGrpcChannel(v1::Daemon::Stub& stub, std::string daemon_name,
                                         bool is_within_host, const Digest& model,
                                         WindowRequest window) {
  KeepFreedBuffers();
  return std::make_unique<GrpcChannel>(stub, std::move(daemon_name), is_within_host, model, window);
}

}  // namespace shardd
