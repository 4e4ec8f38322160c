#pragma once

#include "shardd/store/import.h"

namespace shardd {

// Gives an imported model its name, if it may have it.
class Naming {
 public:
  Naming(const Store& store, const ImportOptions& options)
      : store_(store), names_(store), options_(options) {}

  // Whether that does not depend on the model's content.
  bool IsSureToSucceed() const;
  // Fails as Publish would, so that an import is refused before it writes or deletes anything.
  void Check(const Digest& id, const Manifest& manifest) const { Inspect(id, manifest); }
  void Publish(const Digest& id, const Manifest& manifest) const;

 private:
  struct Current {
    bool is_taken = false;
    std::optional<Named> model;  // Nothing if the name's file is damaged.
    bool has_same_content = false;
  };

  Current Inspect(const Digest& id, const Manifest& manifest) const;

  const Store& store_;
  Names names_;
  const ImportOptions& options_;
};

}  // namespace shardd
