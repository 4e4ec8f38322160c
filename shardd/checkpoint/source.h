#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace shardd {

// The files at the top of a checkpoint, wherever they are.
class Source {
 public:
  virtual ~Source() = default;

  // For people: a path, or a Hub id and its commit.
  virtual std::string Origin() const = 0;
  // Sorted.
  virtual std::vector<std::string> Names() const = 0;
  virtual uint64_t Size(const std::string& name) const = 0;
  virtual std::string Read(const std::string& name, uint64_t offset, size_t length) const = 0;
};

}  // namespace shardd
