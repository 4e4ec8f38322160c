// The names of a store's models, and those that were removed and can still be restored.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "shardd/store/store.h"

namespace shardd {

struct Named {
  Digest id;
  std::string owner;

  bool operator==(const Named&) const = default;
};

struct Removal {
  std::string name;
  Named model;
  Duration time;
  Path path;
};

// Who is changing a name. With `force`, it may be another user's.
struct Actor {
  // Fails unless this actor may take `name` from `model`.
  void CheckMayRemove(const std::string& name, const Named& model) const;

  std::string user;
  bool force = false;
};

class Names {
 public:
  explicit Names(const Store& store) : store_(store) {}

  std::vector<std::string> List() const;
  // It may give what the name held when this host last listed the names.
  std::optional<Named> Find(const std::string& name) const;
  std::optional<Named> FindAfresh(const std::string& name) const;
  // Looks afresh, and fails if there is no such name.
  Named Get(const std::string& name) const;
  // Newest first.
  std::vector<Removal> Removals() const;

  // The caller must hold the model, and have secured its objects. Add fails with kExists if the
  // name is taken. Replace lets `Restore` bring back `old`, if it is given.
  void Add(const std::string& name, const Named& model) const;
  void Replace(const std::string& name, const Named& model, const std::optional<Named>& old) const;

  // Makes durable a name that was given by a process which may have died before it could.
  void Sync() const;

  // Both return the model's id, which is zero for a name whose file was damaged.
  Digest Remove(const std::string& name, const Actor& actor) const;
  // Undoes the latest removal or replacement of a name.
  Digest Restore(const std::string& name, const Actor& actor) const;

 private:
  Path PathOf(const std::string& name) const;
  Path NewRemovalPath(const std::string& name) const;

  const Store& store_;
};

}  // namespace shardd
