#include "shardd/server/lease_server.h"

#include <atomic>
#include <map>
#include <thread>

#include "shardd/base/log.h"

namespace shardd {

class LeaseServer::Connection {
 public:
  Connection(PacketSocket socket, RamTier& ram, ModelFinder find_model)
      : socket_(std::move(socket)),
        thread_([this, &ram, find_model = std::move(find_model)] { Run(ram, find_model); }) {}
  ~Connection() { Stop(); }

  // Ends the session, but frees none of the leases, which the client may still be reading.
  void Stop() {
    stopped_ = true;
    socket_.Shutdown();
    if (thread_.joinable()) thread_.join();
  }

  bool ended() const { return ended_; }

 private:
  void Run(RamTier& ram, const ModelFinder& find_model) {
    Guard([&] {
      Session session(ram, find_model);
      const std::jthread sender([&] {
        Guard([&] { SendAnswers(session); });
        socket_.StopSending();
      });
      Guard([&] { ReceiveRequests(session); });
      session.Close();
    });
    socket_.StopSending();
    socket_.AwaitHangUp();
    if (!stopped_) leases_.clear();
    ended_ = true;
  }

  // One client's trouble must not end the daemon.
  template <typename Work>
  static void Guard(const Work& work) {
    try {
      work();
    } catch (const std::exception& error) {
      LogWarning(std::format("dropping a client: {}", error.what()));
    }
  }

  void ReceiveRequests(Session& session) {
    while (const std::optional<Packet> packet = socket_.Receive()) {
      v1::ReadRequest request;
      if (!request.ParseFromString(packet->bytes)) {
        session.End({ErrorCode::kInvalid, "the daemon could not parse a request"});
        continue;
      }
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
        if (sent_segments_.emplace(segment->id(), segment).second)
          attachment = &segment->descriptor();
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
  std::atomic<bool> stopped_ = false;
  std::atomic<bool> ended_ = false;
  std::jthread thread_;
};

LeaseServer::LeaseServer(RamTier& ram) : ram_(ram) {}

// Were one client's leases freed while another's session ran, its bytes could be overwritten.
LeaseServer::~LeaseServer() {
  for (Connection& connection : connections_) connection.Stop();
}

void LeaseServer::Serve(PacketSocket socket, ModelFinder find_model) {
  constexpr size_t kMostConnections = 1024;
  const std::scoped_lock lock(mutex_);
  connections_.remove_if([](const Connection& connection) { return connection.ended(); });
  if (connections_.size() < kMostConnections) {
    connections_.emplace_back(std::move(socket), ram_, std::move(find_model));
    return;
  }
  const Error refusal(ErrorCode::kExhausted,
                      std::format("the daemon already has {} local clients", kMostConnections));
  socket.Send(Session::Answer{.value = refusal}.ToReply().SerializeAsString());
}

}  // namespace shardd
