#include "shardd/monitor/http_server.h"

// The library's own backlog is 5, which a browser alone can overflow.
#define CPPHTTPLIB_LISTEN_BACKLOG 128
#include <httplib.h>

#include <charconv>

#include "shardd/base/descriptor.h"
#include "shardd/base/error.h"
#include "shardd/base/repeater.h"

namespace shardd {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kThreads = 32;
constexpr size_t kMostWaiting = 128;
constexpr std::chrono::seconds kLongestConnection(10);

// Scripts and styles come only from this server, and no script can turn text into markup.
constexpr const char* kContentPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'";

// The host in "HOST", "HOST:PORT" or "[ADDRESS]:PORT".
std::string HostOf(const std::string& address) {
  if (address.starts_with('[')) return address.substr(1, address.find(']') - 1);
  return address.substr(0, address.find(':'));
}

uint16_t PortOf(const std::string& address) {
  const std::string host = HostOf(address);
  const std::string before = (address.starts_with('[') ? "[" + host + "]" : host) + ":";
  if (!host.empty() && address.starts_with(before)) {
    const std::string_view digits = std::string_view(address).substr(before.size());
    uint16_t port = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), port);
    if (error == std::errc() && end == digits.end()) return port;
  }
  Fail(ErrorCode::kUsage, "--http takes HOST:PORT, not {:?}", address);
}

// Goes by the text alone, since whoever owns a name decides what it resolves to.
bool IsLoopback(const std::string& host) {
  in_addr v4{};
  in6_addr v6{};
  if (inet_pton(AF_INET, host.c_str(), &v4) == 1) return ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET;
  if (inet_pton(AF_INET6, host.c_str(), &v6) == 1) return IN6_IS_ADDR_LOOPBACK(&v6);
  return strcasecmp(host.c_str(), "localhost") == 0;
}

void Refuse(httplib::Response& response, int status, const std::string& reason) {
  response.status = status;
  response.set_content(reason + "\n", "text/plain; charset=utf-8");
}

}  // namespace

class HttpServer::Listener : private httplib::Server {
 public:
  Listener(const std::string& address, bool allow_beyond_loopback, Resources resources)
      : resources_(std::move(resources)), port_(PortOf(address)) {
    const std::string host = HostOf(address);
    on_loopback_ = IsLoopback(host);
    if (!on_loopback_ && !allow_beyond_loopback) {
      Fail(ErrorCode::kUsage,
           "anyone who can reach {} could see the names of this node's models and users: pass "
           "--insecure to allow that",
           address);
    }
    Configure();
    // "localhost" has two addresses, and a second daemon would quietly take the other one.
    Bind(host == "localhost" ? "127.0.0.1" : host, address);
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

  void Bind(const std::string& host, const std::string& address) {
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
        !IsLoopback(HostOf(request.get_header_value("Host")))) {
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
  bool on_loopback_ = true;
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
