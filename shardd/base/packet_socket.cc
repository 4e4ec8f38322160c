#include "shardd/base/packet_socket.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <cstring>

#include "shardd/base/error.h"

namespace shardd {
namespace {

// Makes a socket, and calls `attach` (connect or bind) on it with `path`.
Descriptor SocketAt(const Path& path, int type, int (*attach)(int, const sockaddr*, socklen_t),
                    std::string_view action) {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  if (path.native().size() >= sizeof address.sun_path) {
    Fail(ErrorCode::kInvalid, "the socket path {} is longer than the {} bytes that Linux allows",
         path.native(), sizeof address.sun_path - 1);
  }
  path.native().copy(address.sun_path, path.native().size());
  Descriptor descriptor(socket(AF_UNIX, type | SOCK_CLOEXEC, 0));
  if (!descriptor ||
      attach(descriptor.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) {
    FailSystem(action, path.native());
  }
  return descriptor;
}

// A message header with one buffer, and room for one descriptor.
struct Envelope {
  Envelope(const char* data, size_t size) : buffer{const_cast<char*>(data), size} {
    header.msg_iov = &buffer;
    header.msg_iovlen = 1;
    header.msg_control = control.data();
    header.msg_controllen = CMSG_LEN(sizeof(int));
  }
  Envelope(const Envelope&) = delete;
  Envelope& operator=(const Envelope&) = delete;

  iovec buffer;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{};
};

}  // namespace

PacketSocket PacketSocket::Connect(const Path& path) {
  return PacketSocket(SocketAt(path, SOCK_SEQPACKET, connect, "connect to"));
}

PacketSocket PacketSocket::Listen(const Path& path, int type) {
  Descriptor descriptor = SocketAt(path, type, bind, "listen on");
  if (listen(descriptor.get(), SOMAXCONN) != 0) FailSystem("listen on", path.native());
  return PacketSocket(std::move(descriptor));
}

bool PacketSocket::Send(std::string_view bytes, const Descriptor* attachment) const {
  Envelope envelope(bytes.begin(), bytes.size());
  if (attachment == nullptr) {
    envelope.header.msg_controllen = 0;
  } else {
    const int number = attachment->get();
    cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header);
    rights->cmsg_len = CMSG_LEN(sizeof number);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(rights), &number, sizeof number);
  }
  if (TEMP_FAILURE_RETRY(sendmsg(descriptor_.get(), &envelope.header, MSG_NOSIGNAL)) >= 0) {
    return true;
  }
  if (errno != EPIPE && errno != ECONNRESET) FailSystem("write to", "a local socket");
  return false;
}

std::optional<Packet> PacketSocket::Receive() const {
  thread_local std::string buffer(kLargestPacket, '\0');
  Envelope envelope(buffer.data(), buffer.size());
  ssize_t size = 0;
  // A peer that closed with packets unread causes one reset, ahead of the packets that it sent.
  while ((size = recvmsg(descriptor_.get(), &envelope.header, MSG_CMSG_CLOEXEC)) < 0) {
    if (errno != EINTR && errno != ECONNRESET) FailSystem("read from", "a local socket");
  }

  Descriptor attachment;
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header)) {
    int number = -1;
    std::memcpy(&number, CMSG_DATA(rights), sizeof number);
    attachment = Descriptor(number);
  }
  if (size == 0) return std::nullopt;
  if ((envelope.header.msg_flags & (MSG_TRUNC | MSG_CTRUNC)) != 0) {
    Fail(ErrorCode::kExhausted, "a local message was too large, or too many files are open");
  }
  return Packet{.bytes = buffer.substr(0, size), .attachment = std::move(attachment)};
}

std::optional<PacketSocket> PacketSocket::Accept() const {
  Descriptor peer(TEMP_FAILURE_RETRY(accept4(descriptor_.get(), nullptr, nullptr, SOCK_CLOEXEC)));
  if (peer) return PacketSocket(std::move(peer));
  if (errno != EINVAL) FailSystem("accept", "a local client");
  return std::nullopt;
}

void PacketSocket::StopSending() const { shutdown(descriptor_.get(), SHUT_WR); }

void PacketSocket::AwaitHangUp() const {
  pollfd watched{.fd = descriptor_.get()};
  TEMP_FAILURE_RETRY(poll(&watched, 1, -1));
}

void PacketSocket::Shutdown() const { shutdown(descriptor_.get(), SHUT_RDWR); }

std::pair<Descriptor, Descriptor> SocketPair(int type) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    FailSystem("create", "a local socket");
  }
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

}  // namespace shardd
