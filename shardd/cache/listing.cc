#include "shardd/cache/listing.h"

#include <cstring>
#include <map>

#include "shardd/format/summary.h"
#include "shardd/store/checksums.h"
#include "shardd/store/names.h"

namespace shardd {
namespace {

// An object of a model, with the bytes that deleting it would free.
struct Part {
  Digest object;
  uint64_t bytes = 0;
};

std::string SummaryKey(const Digest& id) { return "summary/" + id.Bytes(); }
std::string PartsKey(const Digest& id) { return "parts/" + id.Bytes(); }

std::vector<Part> PartsOf(const Store& store, Index& index, const Digest& id,
                          v1::ModelSummary& summary) {
  std::vector<Part> parts;
  const std::optional<std::string> known = index.Get(PartsKey(id));
  const std::optional<std::string> line = index.Get(SummaryKey(id));
  if (known && line && summary.ParseFromString(*line)) {
    parts.resize(known->size() / sizeof(Part));
    std::memcpy(parts.data(), known->data(), parts.size() * sizeof(Part));
    return parts;
  }
  const Manifest manifest = store.ReadManifest(id);
  summary = Summarize("", id, manifest);
  std::map<Digest, uint64_t> sizes = {{id, store.OpenObject(id).Version().size},
                                      {manifest.checksums, Checksums(manifest).size()}};
  for (const SmallFile& file : manifest.files) sizes[file.object] = file.size;
  for (const auto& [name, object] : manifest.objects) {
    if (object.link == Object::Link::kNone) sizes[name] = object.size;
  }
  for (const auto& [object, bytes] : sizes) parts.push_back({object, bytes});
  index.Put(SummaryKey(id), summary.SerializeAsString());
  index.Put(PartsKey(id),
            {reinterpret_cast<const char*>(parts.data()), parts.size() * sizeof(Part)});
  return parts;
}

}  // namespace

v1::ListReply ListModels(const Store& store, Index& index) {
  const Names names(store);
  v1::ListReply list;
  std::vector<std::vector<Part>> parts;
  std::map<Digest, int> users;
  for (const std::string& name : names.List()) {
    v1::ModelSummary summary;
    std::optional<Named> model;
    try {
      model = names.Find(name);
      if (!model) continue;
      parts.push_back(PartsOf(store, index, model->id, summary));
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

}  // namespace shardd
