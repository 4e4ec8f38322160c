#include "shardd/client/control.h"

#include <algorithm>
#include <fstream>

#include "shardd/base/host.h"
#include "shardd/base/utf8.h"
#include "shardd/client/connection.h"

namespace shardd {
namespace {

// Where huggingface_hub keeps something: at `variable`, or else under its home.
std::optional<Path> HubPlace(const char* variable, const Path& name) {
  if (auto place = Environment(variable)) return *place;
  if (const auto home = Environment("HF_HOME")) return *home / name;
  if (!Environment("HOME") && !Environment("XDG_CACHE_HOME")) return std::nullopt;
  return UserFolder("XDG_CACHE_HOME", ".cache") / "huggingface" / name;
}

// An error must not show the token.
std::string HubToken() {
  std::string token = Environment("HF_TOKEN").value_or("");
  if (const auto file = HubPlace("HF_TOKEN_PATH", "token"); file && token.empty()) {
    std::ifstream(*file) >> token;
  }
  if (std::ranges::any_of(token, [](unsigned char c) { return c > '~'; })) {
    Fail(ErrorCode::kInvalid, "the Hub token holds a character that is not ASCII");
  }
  return token;
}

}  // namespace

v1::Source DescribeSource(const CheckpointSource& source) {
  v1::Source message;
  if (const auto* id = std::get_if<HubId>(&source)) {
    v1::HubRepository& hub = *message.mutable_hub();
    hub.set_id(CheckUtf8(id->id, "the Hub id"));
    hub.set_revision(CheckUtf8(id->revision, "the revision"));
    hub.set_token(HubToken());
    const char* variable = Environment("HF_HUB_CACHE") ? "HF_HUB_CACHE" : "HUGGINGFACE_HUB_CACHE";
    if (const auto cache = HubPlace(variable, "hub")) {
      hub.set_cache(CheckUtf8(absolute(*cache), "the Hub cache"));
    }
  } else {
    message.set_folder(CheckUtf8(canonical(std::get<Path>(source)), "the folder"));
  }
  return message;
}

v1::StatusReply Control::Status(const v1::StatusRequest& request) const {
  return connection_.Call(&v1::Daemon::Stub::Status, request);
}

v1::ListReply Control::List() const { return connection_.Call(&v1::Daemon::Stub::List); }

OpenedModel Control::Open(const v1::OpenRequest& request) const {
  return connection_.Open(request);
}

v1::ImportReport Control::Import(const v1::ImportRequest& request,
                                 const ProgressListener& listener) const {
  connection_.CheckMaySend(request.source());
  connection_.CheckMaySend(request.config_from());
  return connection_.Call(&v1::Curator::Stub::Import, request, listener);
}

v1::NameReply Control::Remove(const v1::NameRequest& request) const {
  return connection_.Call(&v1::Curator::Stub::Remove, request);
}

v1::NameReply Control::Restore(const v1::NameRequest& request) const {
  return connection_.Call(&v1::Curator::Stub::Restore, request);
}

v1::CollectReply Control::Collect(const v1::CollectRequest& request) const {
  return connection_.Call(&v1::Curator::Stub::Collect, request);
}

v1::VerifyReport Control::Verify(const v1::VerifyRequest& request,
                                 const ProgressListener& listener) const {
  return connection_.Call(&v1::Curator::Stub::Verify, request, listener);
}

v1::Job Control::Warm(const v1::WarmRequest& request) const {
  return connection_.CallAndSayIfSlow(&v1::Warmer::Stub::Warm, request);
}

v1::Job Control::GetJob(const v1::JobRequest& request) const {
  return connection_.CallAndSayIfSlow(&v1::Warmer::Stub::GetJob, request);
}

v1::Job Control::CancelJob(const v1::JobRequest& request) const {
  return connection_.Call(&v1::Warmer::Stub::CancelJob, request);
}

v1::DropReply Control::Unpin(const v1::DropRequest& request) const {
  return connection_.Call(&v1::Warmer::Stub::Unpin, request);
}

v1::DropReply Control::Evict(const v1::DropRequest& request) const {
  return connection_.Call(&v1::Warmer::Stub::Evict, request);
}

v1::JobsReply Control::ListJobs() const { return connection_.Call(&v1::Warmer::Stub::ListJobs); }

}  // namespace shardd
