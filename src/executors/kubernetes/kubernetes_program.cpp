#include "executors/kubernetes/kubernetes_program.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <set>

#include "base/clock.h"
#include "base/units.h"
#include "executors/remote/program_copy.h"
#include "os/libraries/base64.h"
#include "os/process/interrupt.h"
#include "os/process/program.h"

asm(".pushsection .rodata\n"
    "unpacker_start: .incbin \"" MLBUILD_UNPACKER
    "\"\n"
    "unpacker_end:\n"
    ".popsection");
extern "C" [[gnu::visibility("hidden")]] const char unpacker_start[], unpacker_end[];

namespace mlbuild {
namespace {

using Json = nlohmann::json;

/// On the ConfigMap that is made last, so that an upload which was cut short is not used.
constexpr const char* kWholeLabel = "mlbuild/program";

/// An upload is named RANDOM-PARTS.
ClusterProgram named(const std::string& upload) {
  ClusterProgram program{upload};
  const auto parts = static_cast<int>(parse_number(upload.substr(upload.find('-') + 1)).value_or(0));
  for (int part = 0; part <= parts; ++part) {
    program.config_maps.push_back(fmt::format("mlbuild-program-{}-{}", upload, part));
  }
  return program;
}

/// For each object with the label, its upload and when it was made.
std::vector<std::pair<std::string, std::string>> uploads_of(const Kubectl& kubectl, const std::string& kind,
                                                            const std::string& selector) {
  const std::string listing = kubectl.run(
      {"get", kind, "--selector=" + selector, "--request-timeout=60s",
       fmt::format(
           R"(--output=jsonpath={{range .items[*]}}{{.metadata.labels.{}}} {{.metadata.creationTimestamp}}{{"\n"}}{{end}})",
           ClusterProgram::kLabel)},
      "looking for mlbuild in the cluster");
  std::vector<std::pair<std::string, std::string>> uploads;
  for (const std::string_view line : split(listing, '\n')) {
    uploads.emplace_back(line.substr(0, line.find(' ')), line.substr(line.find(' ') + 1));
  }
  return uploads;
}

void remove_old_uploads(const Kubectl& kubectl) {
  const std::string month_ago = time_text(unix_milliseconds() - int64_t{30} * 24 * 3600 * 1000);
  std::set<std::string> old;
  for (const auto& [upload, made] : uploads_of(kubectl, "configmaps", ClusterProgram::kLabel)) {
    if (made < month_ago) {
      old.insert(upload);
    }
  }
  for (const auto& [upload, made] : uploads_of(kubectl, "jobs", ClusterProgram::kLabel)) {
    old.erase(upload);
  }
  for (const std::string& upload : old) {
    kubectl.run({"delete", "configmaps", fmt::format("--selector={}={}", ClusterProgram::kLabel, upload)},
                "removing an old mlbuild from the cluster");
  }
}

}  // namespace

ClusterProgram ClusterProgram::provide(const Kubectl& kubectl, const ClusterContext& site) {
  constexpr size_t kPartSize = 1000 * kKiB;  // A ConfigMap holds 1 MiB.
  const std::string digest = program_digest().hex();
  if (const auto found = uploads_of(kubectl, "configmaps", fmt::format("{}={}", kWholeLabel, digest));
      !found.empty()) {
    return named(found[0].first);
  }
  site.notice("sending mlbuild to the cluster of " + site.settings.name);
  remove_old_uploads(kubectl);
  const std::string archive = output_of(
      {.words = {"gzip", "-3"}, .input = program_archive(site.folder + "/scratch")}, "packing mlbuild");
  const size_t parts = (archive.size() + kPartSize - 1) / kPartSize;
  ClusterProgram program = named(fmt::format("{}-{}", random_name(8), parts));
  const auto config_map = [&](size_t part, const std::string& file, std::string_view bytes) {
    return Json{{"apiVersion", "v1"},
                {"kind", "ConfigMap"},
                {"metadata", {{"name", program.config_maps[part]}, {"labels", {{kLabel, program.upload}}}}},
                {"immutable", true},
                {"binaryData", {{file, base64_of(bytes)}}}};
  };
  // The first goes alone, as kubectl would try all, and say for each that the namespace is wrong.
  Strings batches(2);
  for (size_t part = 0; part < parts; ++part) {
    batches[part == 0 ? 0 : 1] +=
        config_map(part, std::to_string(part), archive.substr(part * kPartSize, kPartSize)).dump();
  }
  Json last = config_map(parts, "unpack", {unpacker_start, unpacker_end});
  last["metadata"]["labels"][kWholeLabel] = digest;
  batches.push_back(last.dump());
  throw_if_interrupted();
  try {
    for (const std::string& batch : batches) {
      kubectl.run({"create", "--validate=false", "--filename=-"}, "sending mlbuild to the cluster", batch);
    }
  } catch (const Error&) {
    run_program(
        {kubectl.words({"delete", "configmaps", fmt::format("--selector={}={}", kLabel, program.upload)})});
    throw;
  }
  return program;
}

}  // namespace mlbuild
