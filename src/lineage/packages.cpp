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
  const auto add = [&](std::string_view name) {
    if (const size_t dash = name.find('-'); dash != std::string_view::npos) {
      packages.insert({std::string(name.substr(0, dash)), std::string(name.substr(dash + 1))});
    }
  };
  for (const ObservedInput& input : host_inputs) {
    if (const std::string_view name = file_name(input.name); input.state && name.ends_with(kEnding)) {
      add(name.substr(0, name.size() - kEnding.size()));
    }
  }
  if (const Fact* others = find_named(record.facts, "python_packages")) {
    std::ranges::for_each(split(others->value, ' '), add);
  }
  return packages;
}

}  // namespace mlbuild
