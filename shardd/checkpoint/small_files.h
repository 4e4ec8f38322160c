// A checkpoint's files other than its weights: the config, the tokenizer and the like.
#pragma once

#include <initializer_list>
#include <map>
#include <string>

#include "shardd/checkpoint/source.h"

namespace shardd {

inline constexpr const char* kConfigFile = "config.json";

// Whether a file's name fits one of some shell patterns. A hidden file fits none.
bool NameMatches(const std::string& name, std::initializer_list<const char*> patterns);

bool IsSmallFile(const std::string& name);
bool HasConfig(const Source& source);

// All of a file of up to 256 MiB.
std::string ReadWholeFile(const Source& source, const std::string& name);

// By name, up to 512 MiB in all. JSON loses its byte order mark, which transformers cannot read.
std::map<std::string, std::string> ReadSmallFiles(const Source& source);

}  // namespace shardd
