#pragma once

#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "shardd/base/repeater.h"
#include "shardd/cache/store_origin.h"
#include "shardd/cluster/peers.h"
#include "shardd/server/jobs.h"
#include "shardd/server/node_options.h"

namespace shardd {

// All that a daemon is, apart from how callers reach it: its origin, its tiers and its jobs.
// Thread-safe.
class Node {
 public:
  // It waits only briefly for an origin that is hung or away.
  Node(const NodeOptions& options, ReadMethod read_method);
  ~Node();

  const std::string& id() const { return id_; }
  const std::vector<Path>& inboxes() const { return options_.inboxes; }
  Catalog& catalog() { return catalog_; }
  RamTier& ram() { return ram_; }
  // These fail for a node that has no such thing.
  Jobs& jobs();
  const Store& store() const;

  // The group that can write the store, if one can.
  std::optional<gid_t> store_writers() const;

  // Holds a model for a client, which is listed in the status for as long as the result lives.
  std::shared_ptr<const Model> Attach(const Digest& id, const std::string& user,
                                      std::string_view transport);

  // It never waits for the origin.
  v1::StatusReply Status(const v1::StatusRequest& request);
  // A bit for each tensor, set if a tier has all of it.
  std::string WholeTensors(const Manifest& manifest) const;

  v1::DropReply Unpin(const v1::DropRequest& request, const Caller& caller);
  v1::DropReply Evict(const v1::DropRequest& request, const Caller& caller);

  // Ends the waits for the origin, so that calls return.
  void Stop();

 private:
  void Probe(Duration patience);
  void Prune();
  size_t RemovePins(const v1::DropRequest& request, const Caller& caller);
  v1::Warmth WarmthOf(std::span<const Tensor> tensors) const;
  void DescribeModels(bool with_shards, v1::StatusReply& reply);

  const NodeOptions options_;
  const ReadMethod read_method_;
  const std::function<Index&()> index_;
  const std::string id_;
  std::string store_id_;  // Guarded by the mutex.
  const std::shared_ptr<StoreOrigin> store_;
  const std::shared_ptr<Origin> origin_;
  const std::shared_ptr<OriginWatch> watch_;
  const std::unique_ptr<DiskTier> disk_;
  const std::unique_ptr<Peers> peers_;

  mutable std::mutex mutex_;
  std::list<std::pair<Digest, v1::Session>> sessions_;

  Catalog catalog_;
  RamTier ram_;
  std::optional<Pins> pins_;
  std::optional<Jobs> jobs_;
  std::list<Repeater> chores_;
};

}  // namespace shardd
