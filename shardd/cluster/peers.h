#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "proto/node.pb.h"
#include "shardd/base/repeater.h"
#include "shardd/base/timeline.h"
#include "shardd/client/dial.h"
#include "shardd/store/model.h"

namespace shardd {

// The other nodes that this one fills from. A range comes from a peer that has its whole tensor,
// and else from its owner: the node, perhaps this one, that rendezvous hashing picks to read it
// from the origin for all. Nodes that know the same peers pick the same owner with no word between
// them. Thread-safe.
class Peers {
 public:
  static constexpr size_t kMost = 256;

  // A name in `addresses` stands for all the addresses that it has. This node may be among them.
  Peers(std::vector<std::string> addresses, Credentials credentials, std::string node_id);
  ~Peers();

  // Fills `into` with blocks that match the origin's checksums. Returns false if this node should
  // ask the origin itself. A peer that is dead, slow or faulty is passed over, for a while.
  bool Fetch(const Model& model, const Range& blocks, std::span<std::byte> into);

  std::vector<v1::Peer> Describe() const;

 private:
  struct Peer;

  // The peers that answered for one model.
  struct Answer {
    std::shared_ptr<Peer> peer;
    std::string node_id;
    std::string holdings;  // A bit for each tensor.
  };
  using Survey = std::vector<Answer>;

  struct Interest {
    std::once_flag first;
    std::shared_ptr<const Survey> survey;
    Clock::time_point last_use;
  };

  std::vector<std::shared_ptr<Peer>> Candidates(const Model& model, const Range& blocks);
  std::shared_ptr<const Survey> SurveyFor(const Digest& model);
  void TakeSurvey(const Digest& model, Interest& interest);
  // `ask` gives a node id. Notes how it went, and returns whether another node answered.
  bool Hear(Peer& peer, const std::function<std::string()>& ask);
  void FindAddresses();
  void Greet();
  void Refresh();

  const std::vector<std::string> addresses_;
  const Credentials credentials_;
  const std::string node_id_;
  mutable std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Peer>> peers_;  // By address.
  Clock::time_point addresses_expire_;
  std::map<Digest, std::shared_ptr<Interest>> interests_;  // By model.
  std::optional<Repeater> refresher_;
};

}  // namespace shardd
