// How a TCP connection to a daemon is made and protected. It is not for the library's users.
#pragma once

#include <memory>
#include <string>

#include "shardd/base/file.h"

namespace grpc {
class Channel;
class ChannelArguments;
}  // namespace grpc

namespace shardd {

inline constexpr int kDefaultPort = 7450;

// The metadata of a call over TCP.
inline constexpr const char* kTokenKey = "authorization";
inline constexpr std::string_view kTokenPrefix = "Bearer ";
inline constexpr const char* kUserKey = "shardd-user-bin";

struct Credentials {
  // From SHARDD_TLS_CA, SHARDD_TOKEN or SHARDD_TOKEN_FILE, and SHARDD_INSECURE.
  static Credentials FromEnvironment();

  // A token leaves this host only inside TLS, unless `insecure` is set.
  bool UseTls(const std::string& address) const;

  std::string authorities;  // In PEM. Without any, TLS trusts the system's.
  std::string token;
  bool insecure = false;
};

// The one word in a file. An error never shows it.
std::string ReadToken(const Path& file);

// Each takes HOST:PORT. WithPort also takes a host alone.
std::string HostOf(const std::string& address);
bool IsLoopback(const std::string& address);
std::string WithPort(const std::string& address);

grpc::ChannelArguments DefaultArguments();

// Takes unix:PATH too, and connects on first use. `host` is the name that the certificate must
// have, if it is not the one in the address.
std::shared_ptr<grpc::Channel> Dial(const std::string& address, const Credentials& credentials,
                                    const std::string& host = "");

}  // namespace shardd
