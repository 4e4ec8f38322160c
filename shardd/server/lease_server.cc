#include "shardd/server/lease_server.h"

#include <atomic>
#include <map>
#include <thread>

#include "shardd/base/log.h"

namespace shardd {

class LeaseServer::Connection {
 public:
  Connection(PacketSocket socket, RamTier& ram, const ModelFinder& find_model)
      : socket_(std::move(socket)), thread_([this, &ram, &find_model] { Run(ram, find_model); }) {}
  ~Connection() { socket_.Shutdown(); }

  bool ended() const { return ended_; }

 private:
  void Run(RamTier& ram, const ModelFinder& find_model) {
    {
      Session session(ram, find_model);
      const std::jthread sender([&] { Guard([&] { SendAnswers(session); }); });
      Guard([&] { ReceiveRequests(session); });
      session.Close();
      socket_.Shutdown();
    }
    leases_.clear();
    ended_ = true;
  }

  // One client's trouble must not end the daemon.
  template <typename Work>
  void Guard(const Work& work) {
    try {
      work();
    } catch (const std::exception& error) {
      LogWarning(std::format("dropping a client: {}", error.what()));
      socket_.Shutdown();
    }
  }

  void ReceiveRequests(Session& session) {
    while (const std::optional<Packet> packet = socket_.Receive()) {
      v1::ReadRequest request;
      if (!request.ParseFromString(packet->bytes)) Fail(ErrorCode::kInvalid, "a malformed request");
      for (const uint64_t id : request.release()) {
        std::unique_lock lock(mutex_);
        const auto released = leases_.extract(id);
        lock.unlock();
      }
      session.Handle(request);
    }
  }

  void SendAnswers(Session& session) {
    while (const std::optional<Session::Answer> answer = session.NextAnswer()) {
      v1::ReadReply reply = answer->ToReply();
      const Descriptor* attachment = nullptr;
      if (const auto* lease = std::get_if<RamTier::Lease>(&answer->value)) {
        Describe(**lease, *reply.mutable_lease());
        const std::shared_ptr<const Segment>& segment = (*lease)->segment;
        if (sent_segments_.emplace(segment->id(), segment).second) attachment = &segment->descriptor();
        const std::scoped_lock lock(mutex_);
        leases_.emplace(answer->id, *lease);
      }
      if (!socket_.Send(reply.SerializeAsString(), attachment)) return;
    }
  }

  void Describe(const RamTier::Leased& lease, v1::Lease& message) {
    message.set_segment(lease.segment->id());
    message.set_segment_size(lease.segment->mapping().bytes().size());
    message.set_offset(lease.offset);
    message.set_kept(lease.kept);
    std::erase_if(sent_segments_, [&](const auto& sent) {
      const bool closed = sent.second.expired();
      if (closed) message.add_closed_segments(sent.first);
      return closed;
    });
  }

  PacketSocket socket_;
  std::map<uint64_t, std::weak_ptr<const Segment>> sent_segments_;
  std::mutex mutex_;
  std::multimap<uint64_t, RamTier::Lease> leases_;
  std::atomic<bool> ended_ = false;
  std::jthread thread_;
};

LeaseServer::LeaseServer(RamTier& ram, ModelFinder find_model)
    : ram_(ram), find_model_(std::move(find_model)) {}

LeaseServer::~LeaseServer() = default;

void LeaseServer::Serve(PacketSocket socket) {
  constexpr size_t kMostConnections = 1024;
  const std::scoped_lock lock(mutex_);
  connections_.remove_if([](const Connection& connection) { return connection.ended(); });
  if (connections_.size() < kMostConnections) {
    connections_.emplace_back(std::move(socket), ram_, find_model_);
    return;
  }
  const Error refusal(ErrorCode::kExhausted,
                      std::format("the daemon already has {} local clients", kMostConnections));
  socket.Send(Session::Answer{.value = refusal}.ToReply().SerializeAsString());
}

}  // namespace shardd
