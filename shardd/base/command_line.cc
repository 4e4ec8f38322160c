#include "shardd/base/command_line.h"

#include <cstdio>

#include "shardd/base/error.h"
#include "shardd/base/log.h"
#include "shardd/base/size.h"
#include "shardd/base/version.h"

namespace shardd {

int RunProgram(int argc, char** argv, const std::string& name,
               const std::function<void(CLI::App&)>& define) {
  constexpr int kFailed = 1;
  constexpr int kWrongCall = 2;
  SetUpLog(name, /*with_time=*/false);
  CLI::App app("", name);
  try {
    app.set_version_flag("--version", std::format("{} {}", name, Version()));
    app.get_formatter()->enable_footer_formatting(false);
    define(app);
    app.parse(argc, argv);
    return 0;
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    LogError(std::format("{} (see {} --help)", error.what(), name));
    return kWrongCall;
  } catch (const std::exception& exception) {
    const Error error = Error::From(exception);
    LogError(error.what());
    return error.code() == ErrorCode::kUsage ? kWrongCall : kFailed;
  }
}

CLI::Option* AddSizeOption(CLI::App& app, const std::string& flag, std::optional<uint64_t>& bytes,
                           const std::string& help) {
  const auto store = [flag, &bytes](const std::string& text) {
    bytes = InContext(flag, [&] { return ParseSize(text); });
  };
  return app.add_option_function<std::string>(flag, store, help)->type_name("SIZE");
}

void AddExamples(CLI::App& app, std::initializer_list<std::string_view> examples) {
  std::string footer = "EXAMPLES:";
  for (const std::string_view example : examples) footer += std::format("\n  {}", example);
  app.footer(footer);
}

void Print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    FailSystem("write to", "standard output");
  }
}

}  // namespace shardd
