#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <variant>

#include "proto/read.pb.h"
#include "shardd/cache/ram_tier.h"

namespace shardd {

// Finds a model by its id, or fails.
using ModelFinder = std::function<std::shared_ptr<const Model>(const Digest&)>;

// Fails unless the range is inside its tensor, and within the limit for one fetch.
void CheckRange(const Manifest& manifest, const Range& range);

// One client's reading of one model, over either transport. One thread hands it requests while
// another takes its answers. A lease fills the session's window until the transport drops it.
class Session {
 public:
  struct Window {
    uint64_t bytes = 0;
  };

  struct Notice {
    std::string text;
  };

  struct Answer {
    // Everything but the lease, which each transport sends in its own way.
    v1::ReadReply ToReply() const;

    uint64_t id = 0;
    std::variant<Window, RamTier::Lease, Error, Notice> value;
    // The tensor, if the client has asked for its bytes compressed.
    const Tensor* to_compress = nullptr;
  };

  Session(RamTier& ram, ModelFinder find_model);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  // Handles all but `release`. A bad request is answered with an error and ends the session.
  void Handle(const v1::ReadRequest& request);

  // Blocks. Returns nothing once the session has ended and its answers are used up. While the
  // origin keeps it waiting it gives notices, and at the time-out an error.
  std::optional<Answer> NextAnswer();

  // Ends the session once the fetches that it has are answered.
  void Finish();
  // Ends it now, with a last answer that says why, or with none.
  void End(const Error& error);
  void Close();

 private:
  // Outlives the session for as long as reads are under way or leases are held.
  class State;
  std::shared_ptr<State> state_;
};

}  // namespace shardd
