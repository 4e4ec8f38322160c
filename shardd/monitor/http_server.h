// A small read-only HTTP server. Only its source file includes the HTTP library, which is large.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

namespace shardd {

// Answers GET and HEAD until it is destroyed. Each connection carries one request and lasts at most
// ten seconds. It serves 32 at a time, lets 128 more wait, and hangs up on the rest.
class HttpServer {
 public:
  struct Resource {
    std::string type;
    // Called on many threads. What it throws is answered with status 500.
    std::function<std::string()> body;
  };
  using Resources = std::map<std::string, Resource>;  // By path.

  // `address` is HOST:PORT, and port 0 takes any that is free.
  HttpServer(const std::string& address, bool allow_beyond_loopback, Resources resources);
  ~HttpServer();

  int port() const;

 private:
  class Listener;
  std::unique_ptr<Listener> listener_;
};

}  // namespace shardd
