#include "shardd/monitor/metrics.h"

#include <format>
#include <utility>

namespace shardd {
namespace {

using Labels = std::initializer_list<std::pair<std::string_view, std::string_view>>;

std::string Escape(std::string_view label) {
  std::string escaped;
  for (const char c : label) {
    if (c == '\\' || c == '"' || c == '\n') escaped += '\\';
    escaped += c == '\n' ? 'n' : c;
  }
  return escaped;
}

class Exposition {
 public:
  // Starts a family. By Prometheus's convention, the name tells a counter from a gauge.
  Exposition& Family(std::string_view name, std::string_view help) {
    family_ = std::format("shardd_{}", name);
    text_ += std::format("# HELP {0} {1}\n# TYPE {0} {2}\n", family_, help,
                         name.ends_with("_total") ? "counter" : "gauge");
    return *this;
  }

  template <typename Number>
  Exposition& Sample(Number value, Labels labels = {}) {
    text_ += family_;
    char separator = '{';
    for (const auto& [name, label] : labels) {
      text_ += std::format("{}{}=\"{}\"", std::exchange(separator, ','), name, Escape(label));
    }
    text_ += std::format("{} {}\n", labels.size() == 0 ? "" : "}", value);
    return *this;
  }

  const std::string& text() const { return text_; }

 private:
  std::string family_;
  std::string text_;
};

void AddNode(const v1::StatusReply& status, Exposition& out) {
  out.Family("build_info", "The daemon's release and its way of reading files.")
      .Sample(1, {{"version", status.version()}, {"reader", status.reader()}});
  out.Family("clients", "Clients that are reading a model.").Sample(status.clients());
  out.Family("leases", "Leases that clients hold.").Sample(status.leases());
  out.Family("jobs_running", "Warming jobs under way.").Sample(status.jobs_running());
  out.Family("jobs_failed_total", "Warming jobs that failed.").Sample(status.jobs_failed());
}

void AddTiers(const v1::StatusReply& status, Exposition& out) {
  out.Family("tier_capacity_bytes", "The most that a tier may hold.")
      .Sample(status.ram_capacity(), {{"tier", "ram"}})
      .Sample(status.disk_capacity(), {{"tier", "disk"}});
  out.Family("tier_used_bytes", "What a tier holds.")
      .Sample(status.ram_used(), {{"tier", "ram"}})
      .Sample(status.disk_used(), {{"tier", "disk"}});
  out.Family("ram_leased_bytes", "RAM under live leases.").Sample(status.ram_leased());
  out.Family("ram_reserved_bytes", "RAM that cannot be promised to a new client.")
      .Sample(status.ram_reserved());
  out.Family("disk_pinned_bytes", "The part of the disk tier held for pins and warming jobs.")
      .Sample(status.disk_pinned());
  out.Family("disk_errors_total", "Cached copies that were bad or gone, and writes that failed.")
      .Sample(status.disk_errors());
}

void AddTraffic(const v1::StatusReply& status, Exposition& out) {
  out.Family("served_bytes_total", "Weights served to clients.").Sample(status.bytes_served());
  out.Family("source_bytes_total", "Weights by where they were found.")
      .Sample(status.bytes_from_ram(), {{"source", "ram"}})
      .Sample(status.bytes_from_disk(), {{"source", "disk"}})
      .Sample(status.bytes_from_peers(), {{"source", "peers"}})
      .Sample(status.bytes_from_origin(), {{"source", "origin"}});
  out.Family("read_seconds_total", "Time for which at least one read was under way.")
      .Sample(status.read_seconds());
  out.Family("origin_stalled_seconds", "For how long the store or upstream has not answered.")
      .Sample(status.origin_stalled_seconds());
}

void AddPeers(const v1::StatusReply& status, Exposition& out) {
  out.Family("peer_up", "1 if a peer is in use, and 0 if it is being passed over.");
  for (const v1::Peer& peer : status.peers()) {
    out.Sample(peer.problem().empty() ? 1 : 0, {{"peer", peer.address()}});
  }
  out.Family("peer_received_bytes_total", "Weights received from a peer.");
  for (const v1::Peer& peer : status.peers()) {
    out.Sample(peer.bytes_received(), {{"peer", peer.address()}});
  }
}

void AddModels(const v1::StatusReply& status, Exposition& out) {
  out.Family("model_size_bytes", "The size of a model that this node has opened or warmed.");
  for (const v1::Warmth& model : status.models()) {
    out.Sample(model.bytes(), {{"model", model.name()}});
  }
  out.Family("model_tier_bytes", "How much of a model a tier has. Bytes can be in both tiers.");
  for (const v1::Warmth& model : status.models()) {
    out.Sample(model.ram_bytes(), {{"model", model.name()}, {"tier", "ram"}});
    out.Sample(model.disk_bytes(), {{"model", model.name()}, {"tier", "disk"}});
  }
  out.Family("model_warm_bytes", "How much of a model is in at least one tier.");
  for (const v1::Warmth& model : status.models()) {
    out.Sample(model.warm_bytes(), {{"model", model.name()}});
  }
  out.Family("model_pins", "The pins on a model.");
  for (const v1::Warmth& model : status.models()) {
    out.Sample(model.pins_size(), {{"model", model.name()}});
  }
}

}  // namespace

std::string FormatMetrics(const v1::StatusReply& status) {
  Exposition out;
  for (const auto add : {AddNode, AddTiers, AddTraffic, AddPeers, AddModels}) add(status, out);
  return out.text();
}

}  // namespace shardd
