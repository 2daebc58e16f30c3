#include "os/machine.h"
#include "outside/server.h"
#include "support/locations.h"

// The cases are in page.py, python_package.py, audit.py and serving.py, which start in an empty workspace.
namespace mlbuild::test {
namespace {

void run_python_case(const std::string& file, const std::string& name) {
  TestWorkspace ws;
  offer_python(ws);
  if (file == "page.py" && !find_program("chromium")) {
    SKIP("Chromium is not installed");
  }
  ws.launch.env["PATH"].insert(0, installation_folder() + "/bin:");
  ws.launch.env["PYTHONPATH"] = source_folder() + "/src/python";
  ws.launch.env["PYTHONDONTWRITEBYTECODE"] = "1";
  const Outcome outcome =
      Process({"python", source_folder() + "/tests/outside/" + file, name}, {ws.top, ws.launch.env})
          .wait(300);
  INFO(outcome.err);
  CHECK(outcome.status == 0);
  CHECK_MENTIONS(outcome.err, "Ran 1 test");
}

TEST_CASE("in a browser, the page follows a running build, and cancels it") {
  run_python_case("page.py", "Live");
}

TEST_CASE("in a browser, runs are searched, sorted, grouped, tagged and compared") {
  run_python_case("page.py", "Table");
}

TEST_CASE("in a browser, curves keep a spike, zoom, and average seeds") {
  run_python_case("page.py", "Curves");
}

TEST_CASE("in a browser, a run shows its outputs, images, code, long log and gates") {
  run_python_case("page.py", "Files");
}

TEST_CASE("the page needs its token, keeps text as text, and masks secrets") {
  run_python_case("page.py", "Safety");
}

TEST_CASE("in a browser, a report has the same views, in light and dark, wide and narrow") {
  run_python_case("page.py", "Report");
}

TEST_CASE("the Python package builds, and gives runs, folders and tables") {
  run_python_case("python_package.py", "Building");
}

TEST_CASE("the Python package raises a build's error and hints, and stops at Ctrl-C") {
  run_python_case("python_package.py", "Failing");
}

TEST_CASE("the Python package shows progress in a notebook") {
  run_python_case("python_package.py", "Notebook");
}

TEST_CASE("in a browser, a teammate's run is filtered by user, and shows its log, code and outputs") {
  run_python_case("page.py", "Team");
}

TEST_CASE("model-signing and mlbuild verify each other's signatures, and refuse the same changes") {
  run_python_case("audit.py", "Signatures");
}

TEST_CASE("a bill of materials passes CycloneDX's validator, and the Hub's library reads a model card") {
  run_python_case("audit.py", "Documents");
}

TEST_CASE("runs are copied to a real MLflow server once, however often that is asked") {
  run_python_case("audit.py", "Tracking");
}

TEST_CASE("a served table model answers tritonclient and MLflow's formats as torch_predict does") {
  run_python_case("serving.py", "Tables");
}

TEST_CASE("a served Python network takes images as files and as arrays") {
  run_python_case("serving.py", "Images");
}

TEST_CASE("a user's own .pt2 is served, and batched only if that changes no answer") {
  run_python_case("serving.py", "OwnProgram");
}

TEST_CASE("the server does not compute the requests of clients that have left") {
  run_python_case("serving.py", "Abandoned");
}

TEST_CASE("the server keeps its limits and token, follows an alias, and drains") {
  run_python_case("serving.py", "Operating");
}

}  // namespace
}  // namespace mlbuild::test
