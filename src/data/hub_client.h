#pragma once

#include <string>
#include <vector>

#include "os/fs/scratch_folder.h"
#include "os/net/http.h"
#include "os/process/variables.h"
#include "workspace/settings/hub_address.h"

namespace mlbuild {

/// Speaks to the Hugging Face hub that the variables name, as `huggingface_hub` reads them.
class HubClient {
 public:
  struct File {
    std::string path;  ///< From the top of the repository.
    std::string hash;  ///< SHA-256 for a large file, and git's id for a small one.
    uint64_t size = 0;
  };

  HubClient(const Variables& variables, ScratchFolder& scratch);

  std::string commit_of(const HubAddress& address) const;

  /// The files at or below the address's path. There is at least one.
  std::vector<File> files_of(const HubAddress& address) const;

  /// Throws unless the bytes have the file's hash.
  void save(const HubAddress& address, const File& file, const std::string& to) const;

 private:
  HttpResponse send(HttpRequest request) const;
  /// Throws unless it succeeds.
  HttpResponse get(const HubAddress& address, const HttpRequest& request) const;
  /// Adds the files that the address selects, and to `others` the rest. The request is for the first page.
  void list(const HubAddress& address, HttpRequest request, std::vector<File>& files, Strings& others) const;
  std::string api_url(const HubAddress& address, std::string_view call) const;

  std::string endpoint_;
  std::string token_;
  ScratchFolder& scratch_;
};

/// Whether it is a commit's full id.
bool is_commit_id(std::string_view text);

/// Whether a file has this `HubClient::File::hash`.
bool has_hub_hash(const std::string& path, const std::string& hash);

}  // namespace mlbuild
