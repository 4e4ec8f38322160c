#include "shardd/checkpoint/small_files.h"

#include <fnmatch.h>

#include <algorithm>

#include "shardd/base/error.h"
#include "shardd/base/size.h"
#include "shardd/base/utf8.h"

namespace shardd {

bool NameMatches(const std::string& name, std::initializer_list<const char*> patterns) {
  return std::ranges::any_of(patterns, [&](const char* pattern) {
    return fnmatch(pattern, name.c_str(), FNM_PERIOD) == 0;
  });
}

bool IsSmallFile(const std::string& name) {
  // Not every *_config.json: one from an adapter would make transformers look for that adapter.
  return NameMatches(name, {"config.json", "params.json", "generation_config.json",
                            "*quant*_config.json", "*processor_config.json"}) ||
         NameMatches(name, {"*tokenizer*.json", "tokenizer*.txt", "tokenizer.model.*", "*.model",
                            "special_tokens_map.json", "added_tokens.json", "normalizer.json",
                            "vocab.*", "*vocab*.json", "*.vocab", "merges.txt", "bpe.codes",
                            "*.spm", "*.tiktoken", "tekken.json", "chat_template.*", "*.jinja"}) ||
         // Remote code is kept for other engines. Nothing here runs it.
         NameMatches(name, {"*.py", "LICENSE*", "NOTICE*"});
}

bool HasConfig(const Source& source) {
  // Mistral's own format calls it params.json.
  return std::ranges::any_of(source.Names(), [](const std::string& name) {
    return name == kConfigFile || name == "params.json";
  });
}

std::string ReadWholeFile(const Source& source, const std::string& name) {
  constexpr uint64_t kLargest = 256 * kMiB;
  const uint64_t size = source.Size(name);
  if (size > kLargest) Fail(ErrorCode::kExhausted, "{} is over {}", name, FormatSize(kLargest));
  std::string content = source.Read(name, 0, size);
  if (content.starts_with("version https://git-lfs")) {
    Fail(ErrorCode::kInvalid, "{} is a Git LFS pointer: run `git lfs pull` there", name);
  }
  return content;
}

std::map<std::string, std::string> ReadSmallFiles(const Source& source) {
  constexpr uint64_t kMostBytes = 512 * kMiB;
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  std::map<std::string, std::string> files;
  uint64_t total = 0;
  for (const std::string& name : source.Names()) {
    if (!IsSmallFile(name)) continue;
    std::string& content = files[CheckUtf8(name, "the file name")] = ReadWholeFile(source, name);
    if (name.ends_with(".json") && content.starts_with(kByteOrderMark)) {
      content.erase(0, kByteOrderMark.size());
    }
    total += content.size();
    if (total > kMostBytes) {
      Fail(ErrorCode::kExhausted, "the config, tokenizer and code are over {} together",
           FormatSize(kMostBytes));
    }
  }
  return files;
}

}  // namespace shardd
