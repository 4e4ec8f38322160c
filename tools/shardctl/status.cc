#include <format>

#include "shardd/base/json.h"
#include "shardd/base/size.h"
#include "shardd/base/table.h"
#include "tools/shardctl/commands.h"

namespace shardd::ctl {
namespace {

void Status(const CommonFlags& common) {
  const Daemon daemon = common.daemon.Connect();
  const DaemonStatus status = daemon.Status();
  if (common.json) {
    Print(ToText({{"daemon", daemon.is_private() ? "private" : daemon.address()},
                  {"version", status.version},
                  {"store", status.store},
                  {"reader", status.reader},
                  {"ram_capacity", status.ram_capacity},
                  {"ram_used", status.ram_used},
                  {"ram_leased", status.ram_leased},
                  {"ram_reserved", status.ram_reserved},
                  {"clients", status.clients},
                  {"leases", status.leases},
                  {"bytes_served", status.bytes_served},
                  {"bytes_read", status.bytes_read},
                  {"read_seconds", status.read_seconds}}) +
          "\n");
    return;
  }
  Table table = {
      {"daemon",
       daemon.is_private() ? "none: each command starts a private one" : daemon.address()},
      {"version", status.version},
      {"store", status.store + (status.store_id.empty() ? " (nothing imported yet)" : "")},
      {"reader", status.reader}};
  if (!daemon.is_private()) {
    table.push_back(
        {"RAM", std::format("{} of {} used, {} leased", FormatSize(status.ram_used),
                            FormatSize(status.ram_capacity), FormatSize(status.ram_leased))});
    table.push_back({"clients", std::format("{}, with {} leases", status.clients, status.leases)});
    table.push_back({"served", FormatSize(status.bytes_served)});
    table.push_back({"read", std::format("{} from the store", FormatSize(status.bytes_read))});
  }
  Print(FormatTable(table));
}

}  // namespace

void DefineStatus(CLI::App& command, const CommonFlags& common) {
  command.description("Show the daemon's store, RAM and clients");
  AddExamples(command,
              {"shardctl status", "shardctl status --daemon unix:/run/shardd/shardd.sock --json"});
  command.callback([&common] { Status(common); });
}

}  // namespace shardd::ctl
