#include "shardd/base/command_line.h"
#include "shardd/base/json.h"
#include "tools/bench/grpc_probe/streams.h"
#include "tools/bench/grpc_probe/tile_check.h"

namespace {

void Report(const shardd::bench::Transfer& transfer) {
  shardd::OrderedJson report;
  report["stats"] = {{"bytes", transfer.bytes}, {"seconds", transfer.time.count()}};
  shardd::Print(shardd::ToText(report) + "\n");
}

}  // namespace

int main(int argc, char** argv) {
  namespace bench = shardd::bench;
  std::string address;
  std::string model;
  uint64_t bytes = 0;
  std::string hashes;
  std::string duration = "5m";
  uint64_t seed = 0;
  return shardd::RunProgram(argc, argv, "grpc-probe", [&](CLI::App& app) {
    app.description("Times a daemon's tiles over gRPC, and a bare gRPC stream to compare with.");
    app.require_subcommand(1);
    app.add_subcommand("send", "Serve bare streams on loopback")->callback(bench::SendBareStreams);
    CLI::App* receive = app.add_subcommand("receive", "Time a bare stream");
    CLI::App* tiles = app.add_subcommand("tiles", "Time a model's tiles");
    for (CLI::App* command : {receive, tiles}) {
      command->add_option("ADDRESS", address, "HOST:PORT")->required();
      command->add_option("--bytes", bytes, "How many bytes to time")->required();
    }
    tiles->add_option("MODEL", model, "A name in the daemon's store")->required();
    receive->callback([&] { Report(bench::ReceiveBareStream(address, bytes)); });
    tiles->callback([&] { Report(bench::PullTiles(address, model, bytes)); });

    CLI::App* check = app.add_subcommand("check", "Check random tiles against their hashes");
    check->add_option("ADDRESS", address, "unix:PATH or HOST:PORT")->required();
    check->add_option("MODEL", model, "A name in the daemon's store")->required();
    check->add_option("HASHES", hashes, "Lines of: tensor, offset, length, SHA-256")->required();
    check->add_option("--for", duration, "How long to go on [5m]");
    check->add_option("--seed", seed, "Picks the tiles [0]");
    check->callback(
        [&] { bench::CheckTiles(address, model, hashes, seed, shardd::ParseDuration(duration)); });
  });
}
