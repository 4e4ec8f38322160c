#include "shardd/client/dial.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/support/client_interceptor.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "shardd/base/error.h"
#include "shardd/base/host.h"
#include "shardd/base/user.h"
#include "shardd/client/grpc_status.h"
#include "shardd/format/protocol.h"

namespace shardd {
namespace {

namespace hooks = grpc::experimental;

using Metadata = std::multimap<std::string, std::string>;

// gRPC's own call credentials refuse a connection without TLS, which loopback does not need.
class Introduction : public hooks::ClientInterceptorFactoryInterface {
 public:
  explicit Introduction(Metadata metadata) : metadata_(std::move(metadata)) {}

  hooks::Interceptor* CreateClientInterceptor(hooks::ClientRpcInfo* /*call*/) override {
    return new Adder(metadata_);
  }

 private:
  struct Adder : hooks::Interceptor {
    explicit Adder(Metadata added) : metadata(std::move(added)) {}

    void Intercept(hooks::InterceptorBatchMethods* batch) override {
      if (batch->QueryInterceptionHookPoint(
              hooks::InterceptionHookPoints::PRE_SEND_INITIAL_METADATA)) {
        batch->GetSendInitialMetadata()->merge(metadata);
      }
      batch->Proceed();
    }

    Metadata metadata;
  };

  Metadata metadata_;
};

std::string CheckToken(std::string_view text, std::string_view origin) {
  constexpr size_t kShortest = 16;
  constexpr size_t kLongest = 1024;
  const std::string_view token =
      absl::StripAsciiWhitespace(absl::StripPrefix(text, "\xEF\xBB\xBF"));
  if (token.size() < kShortest || token.size() > kLongest ||
      !std::ranges::all_of(token, absl::ascii_isgraph)) {
    Fail(ErrorCode::kInvalid,
         "{} must hold one word of {} to {} ASCII characters, as `openssl rand -hex 32` writes",
         origin, kShortest, kLongest);
  }
  return std::string(token);
}

}  // namespace

Credentials Credentials::FromEnvironment() {
  Credentials credentials{.insecure = Environment("SHARDD_INSECURE") == "1"};
  if (const auto file = Environment("SHARDD_TLS_CA")) credentials.authorities = ReadFile(*file);
  if (const auto token = Environment("SHARDD_TOKEN")) {
    credentials.token = CheckToken(*token, "SHARDD_TOKEN");
  } else if (const auto file = Environment("SHARDD_TOKEN_FILE")) {
    credentials.token = ReadToken(*file);
  }
  return credentials;
}

bool Credentials::UseTls(const std::string& address) const {
  return !authorities.empty() || (!token.empty() && !insecure && !IsLoopback(address));
}

std::string ReadToken(const Path& file) { return CheckToken(ReadFile(file), file.native()); }

std::string HostOf(const std::string& address) { return address.substr(0, address.rfind(':')); }

bool IsLoopback(const std::string& address) {
  const std::string host = HostOf(address);
  return host == "localhost" || host == "[::1]" ||
         (host.starts_with("127.") && host.find_first_not_of("0123456789.") == std::string::npos);
}

std::string WithPort(const std::string& address) {
  const bool has_port = address.contains(':') && !address.ends_with(']');
  return has_port ? address : std::format("{}:{}", address, kDefaultPort);
}

grpc::ChannelArguments DefaultArguments() {
  SilenceGrpcLog();
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kLargestMessage);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);  // A lab's proxy is for the outside world.
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  return arguments;
}

std::shared_ptr<grpc::Channel> Dial(const std::string& address, const Credentials& credentials,
                                    const std::string& host) {
  // Without pings, a call to a host that has died would wait for ever.
  constexpr int kAnswerMilliseconds = 20'000;
  grpc::ChannelArguments arguments = DefaultArguments();
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 10'000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kAnswerMilliseconds);
  arguments.SetInt("grpc.http2.ping_timeout_ms", kAnswerMilliseconds);
  // A client that waits for a slow store sends nothing else.
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  if (address.starts_with("unix:")) {
    return grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
  }

  if (!host.empty()) arguments.SetSslTargetNameOverride(host);
  Metadata metadata = {{kUserKey, User::Self().Name()}};
  if (!credentials.token.empty())
    metadata.emplace(kTokenKey, std::string(kTokenPrefix) + credentials.token);
  std::vector<std::unique_ptr<hooks::ClientInterceptorFactoryInterface>> interceptors;
  interceptors.push_back(std::make_unique<Introduction>(std::move(metadata)));
  return hooks::CreateCustomChannelWithInterceptors(
      address,
      credentials.UseTls(address)
          ? grpc::SslCredentials({.pem_root_certs = credentials.authorities})
          : grpc::InsecureChannelCredentials(),
      arguments, std::move(interceptors));
}

}  // namespace shardd
