#include "sandbox/sandbox_spec.h"

namespace mlbuild {

std::string_view isolation_name(Isolation isolation) {
  if (isolation == Isolation::Namespaces) {
    return "namespaces";
  }
  return isolation == Isolation::Landlock ? "landlock" : "none";
}

}  // namespace mlbuild
