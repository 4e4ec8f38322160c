#include "shardd/cache/index.h"

#include <rocksdb/db.h>
#include <rocksdb/env.h>
#include <rocksdb/write_batch.h>

#include "proto/daemon.pb.h"
#include "shardd/base/error.h"
#include "shardd/base/log.h"
#include "shardd/base/size.h"

namespace shardd {
namespace {

std::string ModelKey(const Digest& id) { return "model/" + id.Bytes(); }
std::string ShardKey(const Digest& digest) { return "shard/" + digest.Bytes(); }

void Check(const rocksdb::Status& status) {
  if (!status.ok()) Fail(ErrorCode::kIo, "the index failed: {}", status.ToString());
}

}  // namespace

Index::Index(const Store& store, const std::optional<Path>& folder) : store_(store) {
  rocksdb::Options options;
  options.create_if_missing = true;
  options.write_buffer_size = 8 * kMiB;
  options.keep_log_file_num = 2;
  if (!folder) {
    memory_.reset(rocksdb::NewMemEnv(rocksdb::Env::Default()));
    options.env = memory_.get();
  }
  const std::string path = folder.value_or("/index");
  rocksdb::Status status = rocksdb::DB::Open(options, path, &database_);
  if (status.IsCorruption()) {
    LogWarning("rebuilding the index: " + status.ToString());
    Check(rocksdb::DestroyDB(path, options));
    status = rocksdb::DB::Open(options, path, &database_);
  }
  Check(status);
}

Index::~Index() = default;

std::vector<ModelSummary> Index::Refresh() {
  std::vector<ModelSummary> models;
  for (const std::string& name : store_.Names()) {
    ModelSummary model;
    try {
      const std::optional<Digest> id = store_.Resolve(name);
      if (!id) continue;
      model = Summarize(*id);
    } catch (const Error& error) {
      model.problem = error.what();
    }
    model.name = name;
    models.push_back(std::move(model));
  }
  return models;
}

std::optional<std::vector<Tensor>> Index::FindShard(const Digest& shard) const {
  return Get(ShardKey(shard)).transform([](const auto& bytes) {
    return Manifest::Parse(bytes).tensors;
  });
}

ModelSummary Index::Summarize(const Digest& id) {
  v1::ModelSummary message;
  if (const auto bytes = Get(ModelKey(id)); bytes && message.ParseFromString(*bytes)) {
    return ModelSummary::FromProto(message);
  }
  const Manifest manifest = store_.ReadManifest(id);
  rocksdb::WriteBatch batch;
  for (const Shard& shard : manifest.shards) {
    const Manifest alone{.tensors = {std::from_range, manifest.TensorsOf(shard)},
                         .shards = {{.name = shard.name, .count = shard.count}}};
    Check(batch.Put(ShardKey(DigestOf(alone.tensors)), alone.Serialize()));
  }
  ModelSummary summary = ModelSummary::Of("", id, manifest);
  summary.ToProto(message);
  Check(batch.Put(ModelKey(id), message.SerializeAsString()));
  Check(database_->Write({}, &batch));
  return summary;
}

std::optional<std::string> Index::Get(const std::string& key) const {
  std::string value;
  const rocksdb::Status status = database_->Get(rocksdb::ReadOptions(), key, &value);
  if (status.IsNotFound()) return std::nullopt;
  Check(status);
  return value;
}

}  // namespace shardd
