#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "shardd/checkpoint/hub_connection.h"
#include "shardd/checkpoint/hub_file.h"
#include "shardd/checkpoint/source.h"

namespace shardd {

// One commit of a model on the Hugging Face Hub, or on the mirror that HF_ENDPOINT names.
// Thread-safe.
class HubRepository : public Source {
 public:
  // Whether the first request outlasts passing failures.
  enum class Effort : uint8_t { kPersistent, kBrief };

  // An empty revision is the main branch. An empty token asks anonymously.
  HubRepository(std::string id, const std::string& revision, std::string token,
                Effort effort = Effort::kPersistent);

  std::string Origin() const override { return id_ + "@" + commit_; }
  std::vector<std::string> Names() const override { return names_; }
  uint64_t Size(const std::string& name) const override { return Describe(name).size; }
  // A whole file is checked against its hash.
  std::string Read(const std::string& name, uint64_t offset, size_t length) const override;

  const std::string& commit() const { return commit_; }
  // Gated or private.
  bool is_restricted() const { return is_restricted_; }
  // It costs a request only once, and only where a mirror lists no sizes and hashes.
  HubFile Describe(const std::string& name) const;
  // `heartbeat` is called now and then, also while nothing arrives. It stops this by throwing.
  void Stream(const std::string& name, uint64_t offset, uint64_t length,
              const BodyListener& listener, const std::function<void()>& heartbeat) const;

 private:
  void ReadDescription(std::string_view text);
  std::string UrlOf(const std::string& name) const;

  std::string id_;
  HubConnection connection_;
  std::string commit_;
  bool is_restricted_ = false;
  std::vector<std::string> names_;
  mutable std::mutex mutex_;
  mutable std::map<std::string, HubFile> files_;
};

}  // namespace shardd
