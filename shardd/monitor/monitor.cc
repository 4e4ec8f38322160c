#include "shardd/monitor/monitor.h"

#include <google/protobuf/json/json.h>

#include <mutex>

#include "proto/node.pb.h"
#include "shardd/base/error.h"
#include "shardd/base/timeline.h"
#include "shardd/monitor/metrics.h"
#include "shardd/monitor/model_map.h"
#include "shardd/monitor/page.h"

namespace shardd {
namespace {

using Body = std::function<std::string()>;

// Reuses each result for nine times as long as it took to make. However many people watch a node
// with large models, `make` then takes a tenth of one core.
Body Rationed(Body make) {
  struct Latest {
    std::mutex mutex;
    std::string body;
    Clock::time_point stale;
  };
  return [make = std::move(make), latest = std::make_shared<Latest>()] {
    const Clock::time_point asked = Clock::now();
    const std::scoped_lock lock(latest->mutex);
    if (asked >= latest->stale) {
      const Clock::time_point start = Clock::now();
      latest->body = make();
      latest->stale = start + 10 * (Clock::now() - start);
    }
    return latest->body;
  };
}

std::string StatusJson(const v1::StatusReply& status) {
  google::protobuf::json::PrintOptions options;
  options.always_print_fields_with_no_presence = true;
  options.preserve_proto_field_names = true;
  options.unquote_int64_if_possible = true;
  std::string json;
  if (const absl::Status result = MessageToJsonString(status, &json, options); !result.ok()) {
    Fail(ErrorCode::kInternal, "cannot write the status as JSON: {}", result.message());
  }
  return json;
}

HttpServer::Resources ResourcesOf(
    const std::function<v1::StatusReply(const v1::StatusRequest&)>& status) {
  const auto ask = [&status](bool models, bool shards) {
    v1::StatusRequest request;
    request.set_models(models);
    request.set_shards(shards);
    return status(request);
  };
  HttpServer::Resources resources = PageFiles();
  // A stalled origin is no reason to fail: cached shards are still served, and a restart would
  // only lose the RAM tier.
  resources["/healthz"] = {"text/plain; charset=utf-8", [ask] {
                             ask(false, false);
                             return "ok\n";
                           }};
  resources["/metrics"] = {"text/plain; version=0.0.4; charset=utf-8",
                           Rationed([ask] { return FormatMetrics(ask(true, false)); })};
  resources["/status.json"] = {"application/json", [ask] { return StatusJson(ask(false, false)); }};
  resources["/models.json"] = {"application/json",
                               Rationed([ask] { return FormatModelMaps(ask(true, true)); })};
  return resources;
}

}  // namespace

Monitor::Monitor(const std::string& address, bool allow_beyond_loopback,
                 std::function<v1::StatusReply(const v1::StatusRequest&)> status)
    : status_(std::move(status)), server_(address, allow_beyond_loopback, ResourcesOf(status_)) {}

}  // namespace shardd
