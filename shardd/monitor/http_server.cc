#include "shardd/monitor/http_server.h"

// The library's own backlog is 5, which a browser alone can overflow.
#define CPPHTTPLIB_LISTEN_BACKLOG 128
#include <httplib.h>

#include <charconv>

#include "shardd/base/descriptor.h"
#include "shardd/base/error.h"
#include "shardd/base/repeater.h"
#include "shardd/base/timeline.h"
#include "shardd/client/dial.h"

namespace shardd {
namespace {

constexpr size_t kThreads = 32;
constexpr size_t kMostWaiting = 128;
constexpr std::chrono::seconds kLongestConnection(10);

// Scripts and styles come only from this server, and no script can turn text into markup.
constexpr const char* kContentPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'";

uint16_t PortOf(const std::string& address) {
  const size_t colon = address.rfind(':');
  if (colon != std::string::npos && colon > 0) {
    const std::string_view digits = std::string_view(address).substr(colon + 1);
    uint16_t port = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), port);
    if (error == std::errc() && end == digits.end()) return port;
  }
  Fail(ErrorCode::kUsage, "--http takes HOST:PORT, not {:?}", address);
}

std::string HostToBind(const std::string& address) {
  std::string host = HostOf(address);
  // It has two addresses, and a second daemon would quietly take the other one.
  if (host == "localhost") return "127.0.0.1";
  return host.starts_with('[') && host.ends_with(']') ? host.substr(1, host.size() - 2) : host;
}

void Refuse(httplib::Response& response, int status, const std::string& reason) {
  response.status = status;
  response.set_content(reason + "\n", "text/plain; charset=utf-8");
}

}  // namespace

class HttpServer::Listener : private httplib::Server {
 public:
  Listener(const std::string& address, bool allow_beyond_loopback, Resources resources)
      : resources_(std::move(resources)),
        port_(PortOf(address)),
        on_loopback_(IsLoopback(address)) {
    if (!on_loopback_ && !allow_beyond_loopback) {
      Fail(ErrorCode::kUsage,
           "anyone who can reach {} could see the names of this node's models and users: pass "
           "--public-http to allow that",
           address);
    }
    Configure();
    Bind(address);
    acceptor_ = std::jthread([this] { listen_after_bind(); });
    wait_until_ready();
  }

  ~Listener() override {
    stop();
    HangUp(Clock::time_point::max());
  }

  int port() const { return port_; }

 private:
  void Configure() {
    new_task_queue = [] { return new httplib::ThreadPool(kThreads, kThreads, kMostWaiting); };
    // The library would set SO_REUSEPORT, with which two daemons share a port unawares.
    set_socket_options([](int socket) {
      const int on = 1;
      setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    });
    set_payload_max_length(64 << 10);
    set_default_headers({{"Cache-Control", "no-store"},
                         {"Content-Security-Policy", kContentPolicy},
                         {"Cross-Origin-Resource-Policy", "same-origin"},
                         {"X-Content-Type-Options", "nosniff"}});
    set_pre_routing_handler([this](const httplib::Request& request, httplib::Response& response) {
      Answer(request, response);
      return HandlerResponse::Handled;
    });
  }

  void Bind(const std::string& address) {
    const std::string host = HostToBind(address);
    errno = 0;
    if (port_ == 0) {
      port_ = bind_to_any_port(host);
    } else if (!bind_to_port(host, port_)) {
      port_ = -1;
    }
    if (port_ > 0) return;
    if (errno == EADDRINUSE || errno == EACCES) FailSystem("serve HTTP on", address);
    Fail(ErrorCode::kUnavailable, "cannot serve HTTP on {}: it is not an address of this host",
         address);
  }

  void Answer(const httplib::Request& request, httplib::Response& response) const {
    // A web page can point a name of its own at 127.0.0.1, but its requests still carry that name.
    if (on_loopback_ && request.has_header("Host") &&
        !IsLoopback(WithPort(request.get_header_value("Host")))) {
      Refuse(response, 403, "this server answers only to localhost and loopback addresses");
    } else if (request.method != "GET" && request.method != "HEAD") {
      response.set_header("Allow", "GET, HEAD");
      Refuse(response, 405, "this server is read-only");
    } else if (const auto found = resources_.find(request.path); found == resources_.end()) {
      Refuse(response, 404, "there is no such page");
    } else {
      try {
        response.set_content(found->second.body(), found->second.type);
      } catch (const std::exception& error) {
        Refuse(response, 500, error.what());
      }
    }
  }

  // The library's own time-outs start again with each byte, so a slow client could keep a thread
  // for ever, and keep the daemon from ending.
  bool process_and_close_socket(int socket) override {
    const Descriptor connection(socket);
    {
      const std::scoped_lock lock(mutex_);
      if (svr_sock_ == INVALID_SOCKET) return false;
      deadlines_.emplace(socket, Clock::now() + kLongestConnection);
    }
    const httplib::detail::scope_exit forget([&] {
      const std::scoped_lock lock(mutex_);
      deadlines_.erase(socket);
    });
    httplib::detail::SocketStream stream(socket, read_timeout_sec_, 0, write_timeout_sec_, 0);
    bool closed = false;
    return process_request(stream, "", 0, "", 0, /*close_connection=*/true, closed,
                           [](httplib::Request& request) { request.ranges.clear(); });
  }

  // Ends the connections that are overdue at `time`.
  void HangUp(Clock::time_point time) {
    const std::scoped_lock lock(mutex_);
    for (const auto& [socket, deadline] : deadlines_) {
      if (deadline < time) shutdown(socket, SHUT_RDWR);
    }
  }

  const Resources resources_;
  int port_;
  const bool on_loopback_;
  std::mutex mutex_;
  std::map<int, Clock::time_point> deadlines_;  // By socket.
  Repeater watch_{std::chrono::seconds(1), [this] { HangUp(Clock::now()); }};
  std::jthread acceptor_;
};

HttpServer::HttpServer(const std::string& address, bool allow_beyond_loopback, Resources resources)
    : listener_(std::make_unique<Listener>(address, allow_beyond_loopback, std::move(resources))) {}

HttpServer::~HttpServer() = default;

int HttpServer::port() const { return listener_->port(); }

}  // namespace shardd
