// Each end is one thread on a completion queue, with raw buffers: gRPC's shortest path.
#include <grpcpp/create_channel.h>
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <iostream>

#include "shardd/base/error.h"
#include "shardd/base/size.h"
#include "tools/bench/grpc_probe/streams.h"

namespace shardd::bench {
namespace {

// Waits for the one operation that is under way, and says whether it succeeded.
bool Await(grpc::CompletionQueue& queue) {
  void* tag = nullptr;
  bool ok = false;
  return queue.Next(&tag, &ok) && ok;
}

}  // namespace

void SendBareStreams() {
  grpc::AsyncGenericService service;
  grpc::ServerBuilder builder;
  int port = 0;
  builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port);
  builder.RegisterAsyncGenericService(&service);
  const auto queue = builder.AddCompletionQueue();
  const auto server = builder.BuildAndStart();
  if (!server) Fail(ErrorCode::kUnavailable, "cannot listen on loopback");
  std::cout << port << '\n' << std::flush;

  const grpc::Slice payload(std::string(kMiB, 'x'));
  const grpc::ByteBuffer message(&payload, 1);
  for (;;) {
    grpc::GenericServerContext context;
    grpc::GenericServerAsyncReaderWriter stream(&context);
    service.RequestCall(&context, &stream, queue.get(), queue.get(), &stream);
    while (Await(*queue)) stream.Write(message, &stream);
  }
}

Transfer ReceiveBareStream(const std::string& address, uint64_t bytes) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  grpc::GenericStub stub(
      grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments));
  grpc::CompletionQueue queue;
  grpc::ClientContext context;
  const auto stream = stub.PrepareCall(&context, "/bare.Stream/Send", &queue);
  stream->StartCall(&context);
  if (!Await(queue)) Fail(ErrorCode::kUnavailable, "no stream starts at {}", address);

  const Transfer transfer = TimeTransfer(bytes, [&] {
    grpc::ByteBuffer message;
    stream->Read(&message, &context);
    if (!Await(queue)) Fail(ErrorCode::kUnavailable, "the stream from {} ended", address);
    return message.Length();
  });
  context.TryCancel();
  return transfer;
}

}  // namespace shardd::bench
