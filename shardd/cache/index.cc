#include "shardd/cache/index.h"

#include <rocksdb/db.h>
#include <rocksdb/env.h>
#include <rocksdb/write_batch.h>

#include <cstring>
#include <map>

#include "shardd/base/error.h"
#include "shardd/base/log.h"
#include "shardd/format/summary.h"
#include "shardd/store/checksums.h"
#include "shardd/store/names.h"

namespace shardd {
namespace {

std::string SummaryKey(const Digest& id) { return "summary/" + id.Bytes(); }
std::string PartsKey(const Digest& id) { return "parts/" + id.Bytes(); }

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

v1::ListReply Index::List() {
  const Names names(store_);
  v1::ListReply list;
  std::vector<std::vector<Part>> parts;
  std::map<Digest, int> users;
  for (const std::string& name : names.List()) {
    v1::ModelSummary summary;
    std::optional<Named> model;
    try {
      model = names.Find(name);
      if (!model) continue;
      parts.push_back(Summarize(model->id, summary));
    } catch (const Error& error) {
      if (model && names.Find(name) != model) continue;  // It was removed and collected just now.
      parts.emplace_back();
      summary.set_problem(error.what());
    }
    for (const Part& part : parts.back()) ++users[part.object];
    summary.set_name(name);
    if (model) summary.set_owner(model->owner);
    *list.add_models() = std::move(summary);
  }
  for (int i = 0; i < list.models_size(); ++i) {
    uint64_t bytes = 0;
    for (const Part& part : parts[i]) bytes += users[part.object] == 1 ? part.bytes : 0;
    if (!list.models(i).has_problem()) list.mutable_models(i)->set_bytes_freeable(bytes);
  }
  for (const Removal& removal : names.Removals()) {
    v1::Removal& added = *list.add_removed();
    added.set_name(removal.name);
    added.set_id(removal.model.id.Bytes());
    added.set_owner(removal.model.owner);
    added.set_age_seconds(
        std::max<int64_t>((WallTime() - removal.time) / std::chrono::seconds(1), 0));
  }
  return list;
}

std::vector<Index::Part> Index::Summarize(const Digest& id, v1::ModelSummary& summary) {
  std::vector<Part> parts;
  const std::optional<std::string> known = Get(PartsKey(id));
  if (known && summary.ParseFromString(Get(SummaryKey(id)).value_or(""))) {
    parts.resize(known->size() / sizeof(Part));
    std::memcpy(parts.data(), known->data(), parts.size() * sizeof(Part));
    return parts;
  }
  const Manifest manifest = store_.ReadManifest(id);
  summary = shardd::Summarize("", id, manifest);
  std::map<Digest, uint64_t> sizes = {{id, store_.OpenObject(id).Version().size},
                                      {manifest.checksums, Checksums(manifest).size()}};
  for (const SmallFile& file : manifest.files) sizes[file.object] = file.size;
  for (const auto& [name, object] : manifest.objects) {
    if (object.link == Object::Link::kNone) sizes[name] = object.size;
  }
  for (const auto& [object, bytes] : sizes) parts.push_back({object, bytes});
  rocksdb::WriteBatch batch;
  Check(batch.Put(SummaryKey(id), summary.SerializeAsString()));
  Check(batch.Put(PartsKey(id),
                  {reinterpret_cast<const char*>(parts.data()), parts.size() * sizeof(Part)}));
  Check(database_->Write({}, &batch));
  return parts;
}

std::optional<std::string> Index::Get(const std::string& key) const {
  std::string value;
  const rocksdb::Status status = database_->Get(rocksdb::ReadOptions(), key, &value);
  if (status.IsNotFound()) return std::nullopt;
  Check(status);
  return value;
}

}  // namespace shardd
