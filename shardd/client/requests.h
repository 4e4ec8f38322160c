// The messages that both kinds of channel exchange. It is not for the library's users.
#pragma once

#include "proto/read.pb.h"
#include "shardd/base/error.h"
#include "shardd/base/log.h"
#include "shardd/client/channel.h"

namespace shardd {

inline v1::ReadRequest AttachRequest(const Digest& model, WindowRequest window) {
  v1::ReadRequest request;
  v1::Attach& attach = *request.mutable_attach();
  attach.set_protocol(kProtocolVersion);
  attach.set_model(model.Bytes());
  attach.set_least_window(window.least);
  attach.set_wanted_window(window.wanted);
  return request;
}

// Few enough fetches or releases that a request fits in a packet.
inline constexpr size_t kMostInRequest = 1000;

inline v1::ReadRequest FetchRequest(std::span<const Fetch> fetches) {
  v1::ReadRequest request;
  for (const Fetch& fetch : fetches) {
    v1::Fetch& message = *request.add_fetch();
    message.set_id(fetch.id);
    message.set_tensor(fetch.range.tensor);
    message.set_offset(fetch.range.offset);
    message.set_length(fetch.range.length);
    message.set_keep(fetch.keep);
  }
  return request;
}

// Returns whether the reply was one.
inline bool ShowAnyNotice(const v1::ReadReply& reply) {
  if (reply.has_notice()) LogInfo(reply.notice());
  return reply.has_notice();
}

inline void ThrowAnyFailure(const v1::ReadReply& reply) {
  if (!reply.has_failure()) return;
  throw Error(static_cast<ErrorCode>(reply.failure().code()), reply.failure().message());
}

}  // namespace shardd
