#include "shardd/cluster/peers.h"

#include <netdb.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "shardd/base/checksum.h"
#include "shardd/base/log.h"
#include "shardd/base/parallel.h"
#include "shardd/cluster/remote.h"

namespace shardd {
namespace {

using namespace std::chrono_literals;

constexpr size_t kAskedAtOnce = 64;
constexpr size_t kMostTried = 3;
constexpr auto kPassedOverFor = 30s;
constexpr Remote::Patience kPatience{.silence = 5s, .first_byte = 60s, .transfer = 15s};

// A name with one address is left to gRPC. Of a host with both kinds, IPv4 is taken.
std::set<std::string> AddressesOf(const std::string& address) {
  std::set<std::string> found;
  const std::string host = HostOf(address);
  for (const int family : {AF_INET, AF_INET6}) {
    const addrinfo hints{.ai_family = family, .ai_socktype = SOCK_STREAM};
    addrinfo* list = nullptr;
    if (!found.empty() || host.starts_with('[') ||
        getaddrinfo(host.c_str(), nullptr, &hints, &list) != 0)
      continue;
    for (const addrinfo* entry = list; entry != nullptr; entry = entry->ai_next) {
      std::array<char, NI_MAXHOST> text{};
      getnameinfo(entry->ai_addr, entry->ai_addrlen, text.data(), text.size(), nullptr, 0,
                  NI_NUMERICHOST);
      const std::string number = family == AF_INET ? text.data() : std::format("[{}]", text.data());
      found.insert(number + address.substr(host.size()));
    }
    freeaddrinfo(list);
  }
  return found.size() > 1 ? found : std::set{address};
}

}  // namespace

struct Peers::Peer {
  Peer(const std::string& address, const Credentials& credentials, const std::string& host)
      : remote("the peer " + address, address, credentials, host) {}

  Remote remote;
  // These are guarded by the mutex of Peers.
  bool is_this_node = false;
  std::string problem;
  Clock::time_point passed_over_until;
  uint64_t bytes_received = 0;
};

Peers::Peers(std::vector<std::string> addresses, Credentials credentials, std::string node_id)
    : addresses_(std::move(addresses)),
      credentials_(std::move(credentials)),
      node_id_(std::move(node_id)) {
  if (addresses_.size() > kMost) {
    Fail(ErrorCode::kUsage, "a node can have {} peers, not {}: name those of its rack", kMost,
         addresses_.size());
  }
  FindAddresses();
  addresses_expire_ = {};  // The first greeting comes soon.
  refresher_.emplace(3s, [this] { Refresh(); });
}

Peers::~Peers() = default;

bool Peers::Fetch(const Model& model, const Range& blocks, std::span<std::byte> into) {
  std::vector<uint64_t> checksums;
  for (const std::shared_ptr<Peer>& peer : Candidates(model, blocks)) {
    try {
      if (checksums.empty()) checksums = model.ReadChecksums(blocks);
    } catch (const Error&) {
      return false;  // The origin's trouble is waited out, or reported, when it is read.
    }
    try {
      peer->remote.Fetch(model.id(), blocks, into, kPatience);
      if (BlockChecksums(into) != checksums) {
        Fail(ErrorCode::kCorrupt, "its bytes do not match the store's checksums");
      }
      const std::scoped_lock lock(mutex_);
      peer->bytes_received += into.size();
      return true;
    } catch (const Error& error) {
      const std::scoped_lock lock(mutex_);
      if (peer->problem.empty())
        LogWarning(std::format("passing over {}: {}", peer->remote.name(), error.what()));
      peer->problem = error.what();
      peer->passed_over_until = Clock::now() + kPassedOverFor;
    }
  }
  return false;
}

std::vector<v1::Peer> Peers::Describe() const {
  const std::scoped_lock lock(mutex_);
  std::vector<v1::Peer> described;
  for (const auto& [address, peer] : peers_) {
    if (peer->is_this_node) continue;
    v1::Peer& message = described.emplace_back();
    message.set_address(address);
    message.set_problem(peer->problem);
    message.set_bytes_received(peer->bytes_received);
  }
  return described;
}

std::vector<std::shared_ptr<Peers::Peer>> Peers::Candidates(const Model& model,
                                                            const Range& blocks) {
  const std::string key =
      model.manifest().tensors[blocks.tensor].digest.Bytes() + std::to_string(blocks.offset);
  const auto rank = [&](bool holds, const std::string& node) {
    const std::string both = key + node;
    return std::pair(holds, Checksum(std::as_bytes(std::span(both))));
  };
  const auto own_rank = rank(false, node_id_);
  const std::shared_ptr<const Survey> survey = SurveyFor(model.id());
  std::map<std::pair<bool, uint64_t>, std::shared_ptr<Peer>, std::greater<>> ranked;
  const std::scoped_lock lock(mutex_);
  for (const Answer& answer : *survey) {
    const size_t byte = blocks.tensor / 8;
    const bool holds =
        byte < answer.holdings.size() &&
        (static_cast<uint8_t>(answer.holdings[byte]) >> (blocks.tensor % 8)) % 2 != 0;
    const auto peer_rank = rank(holds, answer.node_id);
    if (peer_rank > own_rank && Clock::now() >= answer.peer->passed_over_until)
      ranked[peer_rank] = answer.peer;
  }
  return {std::from_range, ranked | std::views::values | std::views::take(kMostTried)};
}

std::shared_ptr<const Peers::Survey> Peers::SurveyFor(const Digest& model) {
  std::unique_lock lock(mutex_);
  std::shared_ptr<Interest>& place = interests_[model];
  if (!place) place = std::make_shared<Interest>();
  const std::shared_ptr<Interest> interest = place;
  interest->last_use = Clock::now();
  lock.unlock();
  std::call_once(interest->first, [&] { TakeSurvey(model, *interest); });
  lock.lock();
  return interest->survey;
}

void Peers::TakeSurvey(const Digest& model, Interest& interest) {
  std::unique_lock lock(mutex_);
  std::vector<std::shared_ptr<Peer>> asked(std::from_range, peers_ | std::views::values);
  std::erase_if(asked, [](auto& peer) {
    return peer->is_this_node || Clock::now() < peer->passed_over_until;
  });
  const std::shared_ptr<const Survey> before = interest.survey;
  lock.unlock();

  v1::HoldingsRequest request;
  request.set_model(model.Bytes());
  Survey survey;
  ForEachInParallel(asked.size(), kAskedAtOnce, [&](size_t i) {
    v1::HoldingsReply reply;
    const auto ask = [&] {
      // Only the first survey is waited for. Later ones share the link with tiles.
      reply = asked[i]->remote.Call(&v1::Daemon::Stub::Holdings, request, before ? 10s : 3s);
      return reply.node_id();
    };
    if (!Hear(*asked[i], ask)) return;
    const std::scoped_lock relock(mutex_);
    survey.push_back({asked[i], reply.node_id(), reply.whole_tensors()});
  });
  lock.lock();
  interest.survey = std::make_shared<const Survey>(std::move(survey));
}

bool Peers::Hear(Peer& peer, const std::function<std::string()>& ask) {
  try {
    const bool is_this_node = ask() == node_id_;
    const std::scoped_lock lock(mutex_);
    peer.is_this_node = is_this_node;
    if (Clock::now() >= peer.passed_over_until) peer.problem.clear();
    return !is_this_node;
  } catch (const Error& error) {
    const std::scoped_lock lock(mutex_);
    peer.problem = error.what();
    return false;
  }
}

void Peers::FindAddresses() {
  std::map<std::string, std::string> host_of;
  std::mutex found;
  ForEachInParallel(addresses_.size(), kAskedAtOnce, [&](size_t i) {
    for (const std::string& address : AddressesOf(addresses_[i])) {
      const std::scoped_lock lock(found);
      host_of[address] = address == addresses_[i] ? "" : HostOf(addresses_[i]);
    }
  });
  const std::scoped_lock lock(mutex_);
  std::erase_if(peers_, [&](const auto& entry) { return !host_of.contains(entry.first); });
  for (const auto& [address, host] : host_of) {
    if (peers_.contains(address) || peers_.size() == kMost) continue;
    peers_[address] = std::make_shared<Peer>(address, credentials_, host);
  }
  addresses_expire_ = Clock::now() + 30s;
}

// Keeps what the status says of each peer true while no model is being read.
void Peers::Greet() {
  std::unique_lock lock(mutex_);
  const std::vector<std::shared_ptr<Peer>> all(std::from_range, peers_ | std::views::values);
  lock.unlock();
  ForEachInParallel(all.size(), kAskedAtOnce, [&](size_t i) {
    Hear(*all[i], [&] { return all[i]->remote.Call(&v1::Daemon::Stub::Status, {}, 3s).node_id(); });
  });
}

void Peers::Refresh() {
  if (Clock::now() >= addresses_expire_) {
    FindAddresses();
    Greet();
  }
  std::unique_lock lock(mutex_);
  std::erase_if(interests_,
                [](const auto& entry) { return Clock::now() - entry.second->last_use > 15s; });
  const std::map<Digest, std::shared_ptr<Interest>> interests = interests_;
  lock.unlock();
  for (const auto& [model, interest] : interests) TakeSurvey(model, *interest);
}

}  // namespace shardd
