// A daemon's calls in their own messages, for tools. Engines leave this header alone, since
// libtorch brings a protobuf of its own.
#pragma once

#include "proto/daemon.pb.h"
#include "shardd/client/daemon.h"

namespace shardd {

// A Hub id takes the caller's token and the place of the caller's cache with it.
v1::Source DescribeSource(const CheckpointSource& source);

// The daemon must outlive it.
class Control {
 public:
  explicit Control(const Daemon& daemon) : connection_(*daemon.connection_) {}

  v1::StatusReply Status(const v1::StatusRequest& request) const;
  v1::ListReply List() const;
  OpenedModel Open(const v1::OpenRequest& request) const;

  v1::ImportReport Import(const v1::ImportRequest& request, const ProgressListener& listener) const;
  v1::NameReply Remove(const v1::NameRequest& request) const;
  v1::NameReply Restore(const v1::NameRequest& request) const;
  v1::CollectReply Collect(const v1::CollectRequest& request) const;
  v1::VerifyReport Verify(const v1::VerifyRequest& request, const ProgressListener& listener) const;

  v1::Job Warm(const v1::WarmRequest& request) const;
  v1::Job GetJob(const v1::JobRequest& request) const;
  v1::Job CancelJob(const v1::JobRequest& request) const;
  v1::JobsReply ListJobs() const;
  v1::DropReply Unpin(const v1::DropRequest& request) const;
  v1::DropReply Evict(const v1::DropRequest& request) const;

 private:
  const Daemon::Connection& connection_;
};

}  // namespace shardd
