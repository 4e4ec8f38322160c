#include <map>
#include <mutex>
#include <ranges>
#include <unordered_map>
#include <vector>

#include "shardd/client/channel.h"
#include "shardd/client/requests.h"

namespace shardd {
namespace {

// It has no thread: answers wait in the socket until someone wants one.
class SharedMemoryChannel : public Channel {
 public:
  SharedMemoryChannel(PacketSocket socket, const Digest& model, WindowRequest window)
      : socket_(std::move(socket)) {
    Send(AttachRequest(model, window));
    Descriptor none;
    window_ = Receive(none).window();
  }

  uint64_t window() const override { return window_; }

  void Request(std::span<const Fetch> fetches) override {
    SendReleases();
    for (const Fetch& fetch : fetches) lengths_[fetch.id] = fetch.range.length;
    for (const auto some : fetches | std::views::chunk(kMostInRequest)) Send(FetchRequest(some));
  }

  Lease Await(uint64_t id) override {
    if (!arrived_.contains(id)) SendReleases();
    try {
      while (!arrived_.contains(id)) ReceiveLease();
    } catch (const Error&) {
      // The channel may stay for the sake of a few leases, and should pin only their segments.
      arrived_.clear();
      segments_.clear();
      SendReleases();
      throw;
    }
    return std::move(arrived_.extract(id).mapped());
  }

 private:
  // If the daemon has gone, the next Receive says so, with its last words if it had any.
  void Send(const v1::ReadRequest& request) { socket_.Send(request.SerializeAsString()); }

  void SendReleases() {
    std::unique_lock lock(mutex_);
    const std::vector<uint64_t> released = std::exchange(released_, {});
    lock.unlock();
    for (const auto some : released | std::views::chunk(kMostInRequest)) {
      v1::ReadRequest request;
      request.mutable_release()->Assign(some.begin(), some.end());
      Send(request);
    }
  }

  v1::ReadReply Receive(Descriptor& attachment) {
    std::optional<Packet> packet = socket_.Receive();
    if (!packet) Fail(ErrorCode::kUnavailable, "lost the connection to the daemon");
    v1::ReadReply reply;
    if (!reply.ParseFromString(packet->bytes))
      Fail(ErrorCode::kInvalid, "the daemon sent nonsense");
    ThrowAnyFailure(reply);
    attachment = std::move(packet->attachment);
    return reply;
  }

  void ReceiveLease() {
    Descriptor attachment;
    const v1::ReadReply reply = Receive(attachment);
    if (ShowAnyNotice(reply)) return;
    const v1::Lease& lease = reply.lease();
    for (const uint64_t closed : lease.closed_segments()) segments_.erase(closed);
    if (attachment) {
      segments_[lease.segment()] =
          std::make_shared<Mapping>(Mapping::ReadOnly(attachment, lease.segment_size()));
    }
    const std::shared_ptr<const Mapping>& segment = segments_.at(lease.segment());
    const uint64_t length = lengths_.at(reply.id());
    lengths_.erase(reply.id());
    arrived_[reply.id()] =
        Lease(new Leased{.bytes = segment->bytes().subspan(lease.offset(), length),
                         .segment = segment,
                         .kept = lease.kept()},
              [this, id = reply.id()](const Leased* leased) {
                delete leased;
                const std::scoped_lock lock(mutex_);
                released_.push_back(id);
              });
  }

  PacketSocket socket_;
  uint64_t window_ = 0;
  std::mutex mutex_;
  std::vector<uint64_t> released_;
  std::map<uint64_t, std::shared_ptr<const Mapping>> segments_;
  std::unordered_map<uint64_t, uint64_t> lengths_;  // Of the fetches under way.
  std::unordered_map<uint64_t, Lease> arrived_;
};

}  // namespace

std::unique_ptr<Channel> OpenSharedMemoryChannel(PacketSocket socket, const Digest& model,
                                                 WindowRequest window) {
  return std::make_unique<SharedMemoryChannel>(std::move(socket), model, window);
}

}  // namespace shardd
