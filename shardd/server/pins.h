#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "proto/node.pb.h"
#include "shardd/base/digest.h"
#include "shardd/cache/index.h"

namespace shardd {

// Who wants which models kept in which tier, and until when. They outlast a restart. Thread-safe.
class Pins {
 public:
  // Those that it finds keep nothing until they are given a keeper.
  explicit Pins(Index& index);

  std::vector<v1::Pin> List() const;

  // An owner has one pin for a model and a tier, with the later of the two expiries.
  void Add(const v1::Pin& pin);
  // Makes `keeper` live for as long as there is a pin of this model and tier.
  void Keep(const std::string& model_id, v1::Tier tier, const std::shared_ptr<void>& keeper);

  // Returns how many it removed.
  size_t RemoveIf(const std::function<bool(const v1::Pin&)>& is_chosen);
  void Expire();

 private:
  struct Entry {
    v1::Pin pin;
    std::shared_ptr<void> keeper;
  };

  Index& index_;
  mutable std::mutex mutex_;
  std::map<std::string, Entry> entries_;  // By their keys in the index.
};

}  // namespace shardd
