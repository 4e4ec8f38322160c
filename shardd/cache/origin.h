#pragma once

#include <memory>
#include <optional>
#include <string>

#include "proto/store.pb.h"
#include "shardd/store/model.h"

namespace shardd {

// Where a node's models come from: a store, or another daemon. Any call can hang, as a NAS does,
// and fails with kUnavailable if the origin is not there. Thread-safe.
class Origin {
 public:
  virtual ~Origin() = default;

  // The id of the store. It is empty if that is not made yet.
  virtual std::string Probe() = 0;

  virtual v1::ListReply List() = 0;
  virtual Digest Resolve(const std::string& name) = 0;
  virtual std::string ReadManifest(const Digest& id) = 0;
  // Keeps gc away from a model for as long as the result lives.
  virtual std::shared_ptr<void> Hold(const Digest& id) = 0;

  // This alone never waits. The origin must outlive the model.
  virtual std::shared_ptr<const Model> Open(const Digest& id, Manifest manifest) = 0;
};

}  // namespace shardd
