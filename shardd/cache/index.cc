#include "shardd/cache/index.h"

#include <rocksdb/db.h>
#include <rocksdb/env.h>

#include <atomic>

#include "shardd/base/error.h"
#include "shardd/base/log.h"
#include "shardd/base/size.h"

namespace shardd {
namespace {

void Note(const rocksdb::Status& status) {
  static std::atomic<bool> was_failing = false;
  if (!was_failing.exchange(!status.ok()) && !status.ok()) {
    LogWarning("the index cannot be written: " + status.ToString());
  }
}

}  // namespace

Index::Index(const std::optional<Path>& folder) {
  rocksdb::Options options;
  options.create_if_missing = true;
  options.write_buffer_size = 8 * kMiB;
  options.keep_log_file_num = 2;
  options.allow_fallocate = false;
  if (folder) {
    rocksdb::Status status = rocksdb::DB::Open(options, *folder, &database_);
    if (status.IsCorruption() && rocksdb::DestroyDB(*folder, options).ok()) {
      LogWarning("rebuilding the index: " + status.ToString());
      status = rocksdb::DB::Open(options, *folder, &database_);
    }
    if (status.ok()) return;
    LogWarning("keeping the index in memory, so jobs and pins end with this daemon: " +
               status.ToString());
  }
  memory_.reset(rocksdb::NewMemEnv(rocksdb::Env::Default()));
  options.env = memory_.get();
  if (const rocksdb::Status status = rocksdb::DB::Open(options, "/index", &database_);
      !status.ok()) {
    Fail(ErrorCode::kIo, "the index failed: {}", status.ToString());
  }
}

Index::~Index() = default;

std::optional<std::string> Index::Get(std::string_view key) const {
  std::string value;
  if (!database_->Get(rocksdb::ReadOptions(), key, &value).ok()) return std::nullopt;
  return value;
}

std::vector<std::pair<std::string, std::string>> Index::Scan(std::string_view prefix) const {
  std::vector<std::pair<std::string, std::string>> entries;
  const std::unique_ptr<rocksdb::Iterator> at(database_->NewIterator(rocksdb::ReadOptions()));
  for (at->Seek(prefix); at->Valid() && at->key().starts_with(prefix); at->Next()) {
    entries.emplace_back(at->key().ToStringView().substr(prefix.size()),
                         at->value().ToStringView());
  }
  return entries;
}

void Index::Put(std::string_view key, std::string_view value) {
  Note(database_->Put({}, key, value));
}

void Index::Erase(std::string_view key) { Note(database_->Delete({}, key)); }

void Index::Sync() { Note(database_->FlushWAL(/*sync=*/true)); }

}  // namespace shardd
