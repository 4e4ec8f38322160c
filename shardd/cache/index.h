#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "proto/store.pb.h"
#include "shardd/store/store.h"

namespace rocksdb {
class DB;
class Env;
}  // namespace rocksdb

namespace shardd {

// A node's index over a store's manifests, in RocksDB. The files are the truth: the index only
// saves reading them again, and deleting it loses nothing. Thread-safe.
class Index {
 public:
  // `folder` must be on a local disk. Without one, the index lives in memory.
  Index(const Store& store, const std::optional<Path>& folder);
  ~Index();

  // Lists the store's models, and first indexes those that are new to it.
  v1::ListReply List();

 private:
  // An object of a model, with the bytes that deleting it would free.
  struct Part {
    Digest object;
    uint64_t bytes = 0;
  };

  std::vector<Part> Summarize(const Digest& id, v1::ModelSummary& summary);
  std::optional<std::string> Get(const std::string& key) const;

  const Store& store_;
  std::unique_ptr<rocksdb::Env> memory_;
  std::unique_ptr<rocksdb::DB> database_;
};

}  // namespace shardd
