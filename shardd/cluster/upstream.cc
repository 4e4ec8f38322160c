#include "shardd/cluster/upstream.h"

#include "shardd/base/repeater.h"
#include "shardd/cluster/remote.h"

namespace shardd {
namespace {

using namespace std::chrono_literals;

std::string Checked(std::string content, const Digest& digest, const Remote& sender) {
  if (Digest::Of(content) != digest) {
    Fail(ErrorCode::kCorrupt, "{} sent a file that does not match its SHA-256", sender.name());
  }
  return content;
}

std::string FetchManifest(const Remote& remote, const Digest& id) {
  v1::OpenRequest request;
  request.set_id(id.Bytes());
  return Checked(std::move(*remote.Call(&v1::Daemon::Stub::Open, request).mutable_manifest()), id,
                 remote);
}

class UpstreamModel : public Model {
 public:
  UpstreamModel(Remote& remote, const Digest& id, Manifest manifest)
      : remote_(remote), id_(id), manifest_(std::move(manifest)) {}

  const Digest& id() const override { return id_; }
  const Manifest& manifest() const override { return manifest_; }

  std::string ReadSmallFile(const SmallFile& file) const override {
    v1::OpenRequest request;
    request.set_id(id_.Bytes());
    request.set_without_manifest(true);
    request.add_files(file.name);
    v1::OpenReply reply = remote_.Call(&v1::Daemon::Stub::Open, request);
    return Checked(std::move((*reply.mutable_files())[file.name]), file.object, remote_);
  }

  std::span<const std::byte> Read(const Extent& extent, std::span<std::byte> pages,
                                  const PageReader& /*read*/) const override {
    // There is nowhere else to go, and the connection's pings tell when the upstream has died.
    constexpr Remote::Patience kPatience{.silence = 10min, .first_byte = 10min, .transfer = 10min};
    const std::span<std::byte> place = pages.first(extent.blocks.length);
    remote_.Fetch(id_, extent.blocks, place, kPatience);
    return place;
  }

  std::vector<uint64_t> ReadChecksums(const Range& blocks) const override {
    const v1::ChecksumList list =
        remote_.Call(&v1::Daemon::Stub::Checksums, RangeRequestFor(id_, blocks));
    return {list.checksums().begin(), list.checksums().end()};
  }

 private:
  Remote& remote_;
  Digest id_;
  Manifest manifest_;
};

class Upstream : public Origin {
 public:
  Upstream(const std::string& address, const Credentials& credentials)
      : remote_("the upstream " + address, address, credentials) {}

  std::string Probe() override {
    const v1::StatusReply status = remote_.Call(&v1::Daemon::Stub::Status, {}, 10s);
    CheckProtocol(status.protocol(), remote_.name());
    return status.store_id();
  }

  v1::ListReply List() override { return remote_.Call(&v1::Daemon::Stub::List, {}); }

  Digest Resolve(const std::string& name) override {
    v1::OpenRequest request;
    request.set_name(name);
    request.set_without_manifest(true);
    return Digest::FromBytes(remote_.Call(&v1::Daemon::Stub::Open, request).id());
  }

  std::string ReadManifest(const Digest& id) override { return FetchManifest(remote_, id); }

  // A daemon holds a model for a minute after another node last asked about it.
  std::shared_ptr<void> Hold(const Digest& id) override {
    const auto renew = [this, id] {
      v1::HoldingsRequest request;
      request.set_model(id.Bytes());
      remote_.Call(&v1::Daemon::Stub::Holdings, request, 5s);
    };
    renew();
    return std::make_shared<Repeater>(20s, renew);
  }

  std::shared_ptr<const Model> Open(const Digest& id, Manifest manifest) override {
    return std::make_shared<UpstreamModel>(remote_, id, std::move(manifest));
  }

 private:
  Remote remote_;
};

}  // namespace

std::shared_ptr<Origin> ConnectUpstream(const std::string& address,
                                        const Credentials& credentials) {
  return std::make_shared<Upstream>(address, credentials);
}

}  // namespace shardd
