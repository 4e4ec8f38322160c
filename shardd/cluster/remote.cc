#include "shardd/cluster/remote.h"

#include <grpcpp/channel.h>
#include <grpcpp/completion_queue.h>

namespace shardd {
namespace {

using WallClock = std::chrono::system_clock;

// A streaming call in which each step has a deadline of its own.
class TimedCall {
 public:
  TimedCall(v1::Daemon::Stub& stub, const v1::RangeRequest& request, std::string_view name)
      : name_(name), reader_(stub.PrepareAsyncRelay(&context_, request, &queue_)) {}
  TimedCall(const TimedCall&) = delete;
  TimedCall& operator=(const TimedCall&) = delete;

  ~TimedCall() {
    context_.TryCancel();
    queue_.Shutdown();
    for (void* tag = nullptr; queue_.Next(&tag, &succeeded_);) {
    }
  }

  // Returns null at the end of a call that has succeeded.
  const v1::Chunk* Next(WallClock::time_point deadline) {
    if (!std::exchange(started_, true)) {
      reader_->StartCall(this);
      Await(deadline);
    }
    if (succeeded_) {
      reader_->Read(&chunk_, this);
      Await(deadline);
    }
    if (succeeded_) return &chunk_;
    reader_->Finish(&status_, this);
    Await(deadline);
    CheckGrpcStatus(status_, name_);
    return nullptr;
  }

 private:
  void Await(WallClock::time_point deadline) {
    void* tag = nullptr;
    if (queue_.AsyncNext(&tag, &succeeded_, deadline) != grpc::CompletionQueue::GOT_EVENT) {
      Fail(ErrorCode::kUnavailable, "{} is silent or too slow", name_);
    }
  }

  std::string_view name_;
  grpc::CompletionQueue queue_;
  grpc::ClientContext context_;
  v1::Chunk chunk_;
  grpc::Status status_;
  std::unique_ptr<grpc::ClientAsyncReader<v1::Chunk>> reader_;
  bool started_ = false;
  bool succeeded_ = false;
};

}  // namespace

Remote::Remote(std::string name, const std::string& address, const Credentials& credentials,
               const std::string& host)
    : name_(std::move(name)),
      stub_(v1::Daemon::NewStub(Dial(address, credentials, host))),
      meter_(IsLoopback(address)) {}

void Remote::Fetch(const Digest& model, const Range& range, std::span<std::byte> into,
                   const Patience& patience) {
  v1::RangeRequest request = RangeRequestFor(model, range);
  request.set_compress(meter_.PrefersCompression(range.length));
  TimedCall call(*stub_, request, name_);
  ChunkSink sink(into);
  WallClock::time_point deadline = WallClock::now() + patience.first_byte;
  std::shared_ptr<std::atomic<int>> arriving;  // Counts this range from its first byte on.
  // A busy link can keep a chunk back for long, while the connection's pings show that it lives.
  while (const v1::Chunk* chunk = call.Next(
             arriving ? deadline : std::min(deadline, WallClock::now() + patience.silence))) {
    if (chunk->data().empty()) continue;
    if (!arriving) {
      ++arriving_;
      arriving = {&arriving_, [](std::atomic<int>* count) { --*count; }};
      deadline = WallClock::now() + patience.transfer;
    }
    sink.Add(*chunk, name_, meter_, arriving_);
  }
  if (!sink.is_full()) Fail(ErrorCode::kInvalid, "{} sent fewer bytes than were asked for", name_);
}

v1::RangeRequest RangeRequestFor(const Digest& model, const Range& range) {
  v1::RangeRequest request;
  request.set_model(model.Bytes());
  request.set_tensor(range.tensor);
  request.set_offset(range.offset);
  request.set_length(range.length);
  return request;
}

}  // namespace shardd
