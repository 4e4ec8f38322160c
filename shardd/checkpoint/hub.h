#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "shardd/base/file_system.h"
#include "shardd/base/progress.h"
#include "shardd/checkpoint/http.h"
#include "shardd/checkpoint/source.h"

namespace shardd {

// One commit of a model on the Hugging Face Hub, or on the mirror that HF_ENDPOINT names.
// A request that fails in passing is tried again, from where it stopped. Thread-safe.
class HubRepository : public Source {
 public:
  // An empty revision is the main branch. An empty token asks anonymously.
  HubRepository(std::string id, const std::string& revision, std::string token);

  std::string Origin() const override { return id_ + "@" + commit_; }
  std::vector<std::string> Names() const override { return names_; }
  uint64_t Size(const std::string& name) const override { return Describe(name).size; }
  std::string Read(const std::string& name, uint64_t offset, size_t length) const override;

  // Fetches the checkpoint into an empty folder, and checks each file against the Hub's SHA-256.
  void Download(FileSystem& file_system, const Path& folder,
                const ProgressListener& listener) const;

 private:
  struct RemoteFile {
    uint64_t size = 0;
    std::string sha256;  // Only large files have one.
  };

  RemoteFile Describe(const std::string& name) const;
  std::string UrlOf(const std::string& name) const;
  HttpResponse Send(HttpRequest request,
                    const std::function<void(std::string_view)>& receive) const;
  [[noreturn]] void FailFor(const HttpRequest& request, const HttpResponse& response) const;

  std::string endpoint_;
  std::string id_;
  std::string token_;
  std::string commit_;
  std::vector<std::string> names_;
};

}  // namespace shardd
