#include "shardd/server/node.h"

#include <algorithm>
#include <ranges>

#include "shardd/base/log.h"
#include "shardd/base/version.h"
#include "shardd/cluster/upstream.h"

namespace shardd {
namespace {

using namespace std::chrono_literals;

// The index is opened on first use, since a private daemon seldom needs it. A call that is left
// behind on a hung store may still use it after the node has gone.
std::function<Index&()> LazyIndex(const std::optional<Path>& state_folder) {
  struct Lazy {
    std::once_flag opened;
    std::optional<Index> index;
  };
  return [lazy = std::make_shared<Lazy>(), state_folder]() -> Index& {
    std::call_once(lazy->opened, [&] {
      lazy->index.emplace(
          state_folder.transform([](const Path& folder) { return folder / "index"; }));
    });
    return lazy->index.value();
  };
}

std::string StoreKey(const NodeOptions& options) {
  return "store/" +
         (options.store ? absolute(*options.store).native() : options.upstream.value_or(""));
}

std::shared_ptr<OriginWatch> WatchFor(const NodeOptions& options,
                                      const std::shared_ptr<Origin>& origin) {
  OriginWatch::Options watch{.timeout = options.store_timeout};
  if (options.store) watch.name = "the store " + options.store->native();
  if (options.upstream) watch.name = "the upstream " + *options.upstream;
  if (origin) watch.probe = [origin] { origin->Probe(); };
  return std::make_shared<OriginWatch>(std::move(watch));
}

}  // namespace

Node::Node(const NodeOptions& options, ReadMethod read_method)
    : options_(options),
      read_method_(read_method),
      index_(LazyIndex(options.state_folder)),
      id_(RandomName()),
      store_id_(options.state_folder ? index_().Get(StoreKey(options)).value_or("") : ""),
      store_(options.store
                 ? std::make_shared<StoreOrigin>(*options.store, !store_id_.empty(), index_)
                 : nullptr),
      origin_(options.upstream ? ConnectUpstream(*options.upstream, options.credentials) : store_),
      watch_(WatchFor(options, origin_)),
      disk_(options.state_folder && options.disk > 0
                ? std::make_unique<DiskTier>(*options.state_folder / "disk", options.disk)
                : nullptr),
      peers_(options.peers.empty()
                 ? nullptr
                 : std::make_unique<Peers>(options.peers, options.credentials, id_)),
      catalog_(origin_, watch_, options.state_folder ? &index_() : nullptr, disk_.get()),
      ram_({.capacity = options.ram,
            .method = read_method,
            .sources = {.disk = disk_.get(),
                        .ask_peers = peers_ ? std::bind_front(&Peers::Fetch, peers_.get())
                                            : ReadPool::AskPeers(),
                        .watch = watch_.get()}}) {
  if (!options.state_folder) return;
  try {
    if (store_ && store_id_.empty()) {
      watch_->Try(1min, [store = store_] {
        store->Probe();
        store->store().Create();
        return true;
      });
    }
    Probe(OriginWatch::kNotable);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kUnavailable) throw;
    LogWarning(std::format("serving only what is cached for now, since {}", error.what()));
  }
  pins_.emplace(index_());
  jobs_.emplace(Jobs::Parts{catalog_, index_(), *pins_, ram_, disk_.get(), options.pin_limit});
  chores_.emplace_back(250ms, [this] { pins_->Expire(); });
  chores_.emplace_back(10s, [this] { catalog_.Expire(); });
  chores_.emplace_back(1h, [this] { Prune(); });
  chores_.emplace_back(5s, [this] {
    try {
      // One call that hangs shows the stall as well as many would.
      if (!watch_->is_hung()) Probe(1s);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kUnavailable) throw;
    }
  });
}

Node::~Node() { Stop(); }

void Node::Stop() { watch_->Stop(); }

Jobs& Node::jobs() {
  if (!jobs_) Fail(ErrorCode::kUnsupported, "a private daemon caches nothing");
  return *jobs_;
}

const Store& Node::store() const {
  if (!store_) {
    Fail(ErrorCode::kUnsupported, "this daemon does not mount the store: use one that does{}",
         options_.upstream ? ", such as " + *options_.upstream : "");
  }
  store_->Probe();  // Nothing must be written to the folder that a NAS is not mounted on.
  return store_->store();
}

std::optional<gid_t> Node::store_writers() const {
  return store_ ? store_->writers() : std::nullopt;
}

std::shared_ptr<const Model> Node::Attach(const Digest& id, const std::string& user,
                                          std::string_view transport) {
  std::shared_ptr<const Model> model = catalog_.Hold(id, [] { return true; });
  v1::Session session;
  session.set_user(user);
  session.set_transport(transport);
  const std::scoped_lock lock(mutex_);
  const auto place = sessions_.emplace(sessions_.end(), id, std::move(session));
  return {model.get(), [this, place, model](const Model*) mutable {
            model.reset();
            const std::scoped_lock relock(mutex_);
            sessions_.erase(place);
          }};
}

v1::StatusReply Node::Status(const v1::StatusRequest& request) {
  if (store_ && !options_.state_folder) Probe(options_.store_timeout);
  v1::StatusReply reply;
  reply.set_protocol(kProtocolVersion);
  reply.set_version(Version());
  if (store_) reply.set_store(store_->store().root().native());
  reply.set_upstream(options_.upstream.value_or(""));
  reply.set_origin_stalled_seconds(SecondsIn(watch_->stalled_for()));
  reply.set_node_id(id_);
  reply.set_reader(NameOf(read_method_));
  if (request.models() || request.shards()) DescribeModels(request.shards(), reply);

  const RamTier::Usage ram = ram_.usage();
  reply.set_ram_capacity(ram.capacity);
  reply.set_ram_used(ram.used);
  reply.set_ram_leased(ram.leased);
  reply.set_ram_reserved(ram.reserved);
  reply.set_clients(ram.sessions);
  reply.set_leases(ram.leases);
  reply.set_bytes_served(ram.bytes_served);
  reply.set_bytes_read(ram.reads.bytes);
  reply.set_read_seconds(ram.reads.busy_seconds);
  reply.set_bytes_from_ram(ram.bytes_hit);
  reply.set_bytes_from_disk(ram.reads.from_disk);
  reply.set_bytes_from_peers(ram.reads.from_peers);
  reply.set_bytes_from_origin(ram.reads.from_origin);
  const DiskTier::Usage disk = disk_ ? disk_->usage() : DiskTier::Usage();
  reply.set_disk_capacity(disk.capacity);
  reply.set_disk_used(disk.used);
  reply.set_disk_pinned(disk.pinned);
  reply.set_disk_errors(disk.errors);
  for (v1::Peer& peer : peers_ ? peers_->Describe() : std::vector<v1::Peer>())
    *reply.add_peers() = std::move(peer);
  if (jobs_) {
    reply.set_jobs_running(std::ranges::count(jobs_->List(), v1::Job::RUNNING, &v1::Job::state));
    reply.set_jobs_failed(jobs_->failures());
  }

  std::map<Digest, std::string> names;
  for (const auto& [name, id] : catalog_.Remembered()) names.emplace(id, name);
  const std::scoped_lock lock(mutex_);
  reply.set_store_id(store_id_);
  for (const auto& [id, session] : sessions_) {
    v1::Session& added = *reply.add_sessions() = session;
    added.set_model(names.contains(id) ? names[id] : id.Hex());
  }
  return reply;
}

std::string Node::WholeTensors(const Manifest& manifest) const {
  std::string bits(DivideUp(manifest.tensors.size(), 8), '\0');
  for (const auto& [index, tensor] : manifest.tensors | std::views::enumerate) {
    if ((disk_ && disk_->BytesOf(tensor.digest) == tensor.size) ||
        ram_.ShareOf(tensor.digest).cached == tensor.size) {
      bits[index / 8] = static_cast<char>(bits[index / 8] | (1 << (index % 8)));
    }
  }
  return bits;
}

v1::DropReply Node::Unpin(const v1::DropRequest& request, const Caller& caller) {
  v1::DropReply reply;
  reply.set_pins_removed(RemovePins(request, caller));
  if (reply.pins_removed() == 0) {
    Fail(ErrorCode::kNotFound, "{} has no pin{} on this node: see `shardctl status`",
         request.model(), request.force() ? "" : " of yours");
  }
  return reply;
}

v1::DropReply Node::Evict(const v1::DropRequest& request, const Caller& caller) {
  const std::string& name = request.model();
  for (const v1::Job& job : jobs().List()) {
    if (job.model() == name && job.state() == v1::Job::RUNNING) {
      Fail(ErrorCode::kExists, "job {} is warming {}: cancel it first", job.id(), name);
    }
  }
  for (const v1::Pin& pin : pins_.value().List()) {
    if (pin.model() == name && pin.owner() != caller.name && !request.force()) {
      Fail(ErrorCode::kDenied, "{} has pinned {}: pass --force if you mean it", pin.owner(), name);
    }
  }
  v1::DropReply reply;
  reply.set_pins_removed(RemovePins(request, caller));
  const std::map<std::string, Digest> remembered = catalog_.Remembered();
  const Digest id = remembered.contains(name) ? remembered.at(name)
                                              : catalog_.Resolve(name, [] { return true; }).id;
  const std::shared_ptr<const Model> model = catalog_.Load(id, [] { return true; });
  reply.set_ram_bytes_freed(ram_.Evict(model->manifest()));
  if (disk_) reply.set_disk_bytes_freed(disk_->Evict(model->manifest()));
  return reply;
}

void Node::Probe(Duration patience) {
  const std::string id = watch_->Try(patience, [origin = origin_] { return origin->Probe(); });
  const std::scoped_lock lock(mutex_);
  if (std::exchange(store_id_, id) != id && options_.state_folder)
    index_().Put(StoreKey(options_), id);
}

void Node::Prune() {
  const std::vector<v1::Pin> pins = pins_.value().List();
  catalog_.Prune([&](const Digest& id, const Manifest& manifest) {
    return WarmthOf(manifest.tensors).warm_bytes() > 0 ||
           std::ranges::contains(pins, id.Bytes(), &v1::Pin::model_id);
  });
}

size_t Node::RemovePins(const v1::DropRequest& request, const Caller& caller) {
  jobs();
  caller.CheckIsKnown();
  if (request.force()) caller.CheckMayChange();
  return pins_.value().RemoveIf([&](const v1::Pin& pin) {
    return pin.model() == request.model() && (request.force() || pin.owner() == caller.name);
  });
}

v1::Warmth Node::WarmthOf(std::span<const Tensor> tensors) const {
  v1::Warmth warmth;
  for (const Tensor& tensor : tensors) {
    const uint64_t ram = ram_.ShareOf(tensor.digest).cached;
    const uint64_t disk = disk_ ? disk_->BytesOf(tensor.digest) : 0;
    warmth.set_bytes(warmth.bytes() + tensor.size);
    warmth.set_ram_bytes(warmth.ram_bytes() + ram);
    warmth.set_disk_bytes(warmth.disk_bytes() + disk);
    warmth.set_warm_bytes(warmth.warm_bytes() + std::max(ram, disk));
  }
  return warmth;
}

void Node::DescribeModels(bool with_shards, v1::StatusReply& reply) {
  if (!pins_) return;
  if (disk_) disk_->Reconcile();
  const std::vector<v1::Pin> pins = pins_->List();
  for (const auto& [name, id] : catalog_.Remembered()) {
    const std::shared_ptr<const Manifest> manifest = catalog_.RememberedManifest(id);
    if (!manifest) continue;
    v1::Warmth& model = *reply.add_models() = WarmthOf(manifest->tensors);
    model.set_name(name);
    for (const v1::Pin& pin : pins) {
      if (pin.model() == name) *model.add_pins() = pin;
    }
    for (const Shard& shard :
         manifest->shards | std::views::take(with_shards ? manifest->shards.size() : 0)) {
      (*model.add_shards() = WarmthOf(manifest->TensorsOf(shard))).set_name(shard.name);
    }
  }
}

}  // namespace shardd
