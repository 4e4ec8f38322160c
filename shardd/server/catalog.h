#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "shardd/cache/index.h"
#include "shardd/store/model.h"

namespace shardd {

// The models that a daemon can serve: its store's, and folders opened in place. Thread-safe.
class Catalog {
 public:
  // A private daemon for a folder needs no store. Without `index_folder` the index is in memory.
  Catalog(const std::optional<Path>& store, std::optional<Path> index_folder);

  const Store& store() const;
  bool has_store() const { return store_.has_value(); }

  v1::ListReply List();

  std::shared_ptr<const Model> OpenName(const std::string& name);
  std::shared_ptr<const Model> OpenFolder(const Path& folder);
  // For reading: gc leaves the model alone for as long as the result lives.
  std::shared_ptr<const Model> Hold(const Digest& id);

 private:
  std::shared_ptr<const Model> Load(const Digest& id);
  // Opened on first use, since a generation never needs it.
  Index& index();

  std::optional<Store> store_;
  std::optional<Path> index_folder_;
  std::once_flag index_opened_;
  std::unique_ptr<Index> index_;

  std::mutex mutex_;
  std::map<Digest, std::weak_ptr<const Model>> held_;
  std::shared_ptr<const Model> latest_;  // Spans the gap between a client's Open and its Attach.
  std::map<Digest, std::shared_ptr<const Model>> folders_;
};

}  // namespace shardd
