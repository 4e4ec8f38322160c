#include "shardd/store/naming.h"

namespace shardd {

bool Naming::IsSureToSucceed() const {
  try {
    const std::optional<Named> model = names_.Find(options_.name);
    return !model ||
           (options_.replace && (options_.actor.force || model->owner == options_.actor.user));
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kInvalid) throw;
    return false;
  }
}

void Naming::Publish(const Digest& id, const Manifest& manifest) const {
  const Named ours{.id = id, .owner = options_.actor.user};
  Current current = Inspect(id, manifest);
  while (!current.is_taken) {
    try {
      names_.Add(options_.name, ours);
      return;
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kExists) throw;
      current = Inspect(id, manifest);  // A rival was quicker.
    }
  }
  if (current.model && current.model->id == id) {
    names_.Sync();
  } else if (current.model && current.has_same_content) {
    // It may be in repaired objects now.
    names_.Replace(options_.name, {.id = id, .owner = current.model->owner}, std::nullopt);
  } else {
    names_.Replace(options_.name, ours, current.model);
  }
}

// NOLINTNEXTLINE(misc-no-recursion): it starts again only if the name has changed meanwhile.
Naming::Current Naming::Inspect(const Digest& id, const Manifest& manifest) const {
  const std::string& name = options_.name;
  Current current{.is_taken = true};
  try {
    current.model = names_.FindAfresh(name);
    if (!current.model) return {};
    current.has_same_content =
        current.model->id == id ||
        store_.ReadManifest(current.model->id).ContentDigest() == manifest.ContentDigest();
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kIo || error.code() == ErrorCode::kExhausted) throw;
    if (current.model && names_.FindAfresh(name) != current.model) return Inspect(id, manifest);
    if (!options_.replace) {
      Fail(error.code(), "{}; pass --replace to take over the name {}", error.what(), name);
    }
  }
  if (current.has_same_content) return current;
  if (!options_.replace) {
    Fail(ErrorCode::kExists, "{} already names another model: pass --replace, or another --name",
         name);
  }
  if (current.model) options_.actor.CheckMayRemove(name, *current.model);
  return current;
}

}  // namespace shardd
