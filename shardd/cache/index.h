#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "shardd/base/file.h"

namespace rocksdb {
class DB;
class Env;
}  // namespace rocksdb

namespace shardd {

// What a node remembers, in RocksDB: summaries and copies of the store's small files, and its jobs
// and pins. Deleting it loses no model, so a full or failed disk is logged and no call fails.
// Thread-safe.
class Index {
 public:
  // `folder` must be on a local disk. Without one, the index lives in memory.
  explicit Index(const std::optional<Path>& folder);
  ~Index();

  std::optional<std::string> Get(std::string_view key) const;
  // In order, and without the prefix.
  std::vector<std::pair<std::string, std::string>> Scan(std::string_view prefix) const;

  // Both outlast the process at once, and the host after Sync.
  void Put(std::string_view key, std::string_view value);
  void Erase(std::string_view key);
  void Sync();

 private:
  std::unique_ptr<rocksdb::Env> memory_;
  std::unique_ptr<rocksdb::DB> database_;
};

}  // namespace shardd
