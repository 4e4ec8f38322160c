// What `--http` serves: /metrics, /healthz, and the status page with its two JSON documents.
#pragma once

#include <functional>
#include <string>

#include "shardd/monitor/http_server.h"

namespace shardd {
namespace v1 {
class StatusReply;
class StatusRequest;
}  // namespace v1

// Serves until it is destroyed.
class Monitor {
 public:
  // `address` is HOST:PORT, and port 0 takes any that is free. `status` is called on many threads.
  Monitor(const std::string& address, bool allow_beyond_loopback,
          std::function<v1::StatusReply(const v1::StatusRequest&)> status);

  int port() const { return server_.port(); }

 private:
  std::function<v1::StatusReply(const v1::StatusRequest&)> status_;
  HttpServer server_;
};

}  // namespace shardd
