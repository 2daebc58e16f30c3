#pragma once

#include "support/workspace.h"

/// Defines a test's body, which gets the workspace `ws`, and a test for each way that the sandbox can run.
#define TEST_IN_EVERY_SANDBOX(body, name)             \
  void body(TestWorkspace&);                          \
  TEST_CASE(name) {                                   \
    run_confined(body, false, false);                 \
  }                                                   \
  TEST_CASE(name " (ordinary user)") {                \
    run_confined(body, true, false);                  \
  }                                                   \
  TEST_CASE(name " (no namespaces)") {                \
    run_confined(body, false, true);                  \
  }                                                   \
  TEST_CASE(name " (ordinary user, no namespaces)") { \
    run_confined(body, true, true);                   \
  }                                                   \
  void body(TestWorkspace& ws)

namespace mlbuild::test {

inline void run_confined(void (*body)(TestWorkspace&), bool as_ordinary_user, bool without_namespaces) {
  TestWorkspace ws;
  ws.launch.as_ordinary_user = as_ordinary_user;
  ws.launch.without_namespaces = without_namespaces;
  body(ws);
}

inline std::string sandbox_of(const TestWorkspace& ws) {
  return json_at(ws.run({"doctor", "--json"}).out, "/sandbox");
}

inline void need_namespaces(const TestWorkspace& ws) {
  if (sandbox_of(ws) != "namespaces") {
    SKIP("this machine denies namespaces");
  }
}

}  // namespace mlbuild::test
