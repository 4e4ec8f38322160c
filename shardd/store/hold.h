#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "shardd/base/repeater.h"
#include "shardd/store/store.h"

namespace shardd {

// Keeps gc away from a model that is in use or on its way in. It is an empty file, which is renewed
// while this lives and expires if its process dies. The model's manifest need not be there yet.
class Hold {
 public:
  Hold(const Store& store, const Digest& model);
  Hold(const Hold&) = delete;
  Hold& operator=(const Hold&) = delete;
  ~Hold();

 private:
  // Makes the file again if it has expired, as it can while a process is suspended.
  void Renew() const;

  FileSystem& file_system_;
  Path path_;
  std::optional<Repeater> renewal_;
};

// For readers, who go on without one if the store is read-only or full.
std::unique_ptr<Hold> HoldIfWritable(const Store& store, const Digest& model);

struct Holds {
  static Holds Read(const Store& store, Duration now);

  std::vector<Digest> models;
  std::vector<Path> expired;
};

}  // namespace shardd
