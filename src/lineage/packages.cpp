#include "lineage/packages.h"

#include "base/path.h"

namespace mlbuild {

std::set<UsedPackage> packages_used(const RunRecord& record, const ObservedInputs& host_inputs) {
  constexpr std::string_view kEnding = ".dist-info";
  std::set<UsedPackage> packages;
  for (const auto& [kind, name, pin] : Manifest(record.manifest).parse()) {
    if (kind == "conda" || kind == "pip") {
      // CHANNEL::NAME=VERSION=BUILD, NAME==VERSION, or NAME @ URL, which has none.
      const size_t start = pin.find_first_not_of('=', pin.find_first_of("=@"));
      const std::string rest = start == std::string::npos || pin[start] == '@' ? "" : pin.substr(start);
      packages.insert({name, rest.substr(0, rest.find_first_of("= ;")), kind == "conda"});
    }
  }
  for (const ObservedInput& input : host_inputs) {
    const std::string name(file_name(input.name));
    const size_t dash = name.find('-');
    if (input.state && name.ends_with(kEnding) && dash + kEnding.size() < name.size()) {
      packages.insert({name.substr(0, dash), name.substr(dash + 1, name.size() - kEnding.size() - dash - 1)});
    }
  }
  return packages;
}

}  // namespace mlbuild
