#include "support/file_server.h"

#include "os/fs/files.h"
#include "support/locations.h"

namespace mlbuild::test {
namespace {

Process start_server(const TestWorkspace& ws, const std::string& folder) {
  ws.need_program("python3");
  make_folders(ws.path(folder));
  return {{"python3", source_folder() + "/tests/support/file_server.py"}, {ws.path(folder), ws.launch.env}};
}

}  // namespace

FileServer::FileServer(const TestWorkspace& ws, const std::string& folder)
    : process_(start_server(ws, folder)) {
  process_.wait_for(" is the port");
  const std::string said = process_.err();
  port_ = said.substr(0, said.find(' '));
}

}  // namespace mlbuild::test
