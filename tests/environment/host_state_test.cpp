#include "environment/host/host_state.h"

#include "base/encoding.h"
#include "support/catch.h"
#include "support/temporary_folder.h"

namespace mlbuild::test {
namespace {

TEST_CASE("a listing that was stored by its names alone holds while the names are the same") {
  const TemporaryFolder folder;
  const HostView view(folder.path("workspace"), folder.path("store"), Variables({}));
  FileDigests digests(folder.path("digests"));
  HostState state(view, digests);
  Strings names;
  for (const FolderEntry& entry : list_folder("/usr")) {
    names.push_back(entry.name);
  }
  ObservedInput stored{ObservedInput::Kind::Listing, "/usr", "", Digest::of(encode(names))};
  CHECK(state.difference(stored) == "");
  names.pop_back();
  stored.state = Digest::of(encode(names));
  CHECK(state.difference(stored) == "host folder /usr has other entries");
}

}  // namespace
}  // namespace mlbuild::test
