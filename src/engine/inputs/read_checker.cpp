#include "engine/inputs/read_checker.h"

#include "base/path.h"
#include "base/unless_failed.h"
#include "cache/file_order.h"
#include "engine/materializer.h"
#include "store/scan.h"
#include "workspace/workspace_reader.h"

namespace mlbuild {

using Kind = RecordedRead::Kind;

bool ReadChecker::hold(std::span<const RecordedRead> reads) const {
  const std::function again = [this](const RecordedRead& read) { return read_again(read); };
  const std::optional<Validity> validity = unless_failed([&] {
    return cache_.validator().validate({.reads = reads}, {.read_again = &again}, Detail::AnyChange);
  });
  return validity && validity->holds();
}

void ReadChecker::prepare_for(std::span<const RecordedRead> reads) const {
  if (std::ranges::count(reads, Kind::Readable, &RecordedRead::kind) > 0) {
    inputs_.prepare_to_scan();
  }
}

Digest ReadChecker::read_again(const RecordedRead& read) const {
  const std::string& subject = read.subject;
  const auto platform_named = [&](const std::string& name) -> Platform& {
    return context_.executors.named(name).platform();
  };
  RecordedReads again;
  WorkspaceReader workspace(context_.workspace, again);
  InputReader inputs(inputs_, again);
  switch (read.kind) {
    case Kind::Text:
    case Kind::Source:
    case Kind::Output:
      return file_or_folder(read);
    case Kind::Settings:
      return packages_.settings().answer;
    case Kind::Surroundings:
      return packages_.surroundings(subject).answer;
    case Kind::Times:
      return read_own_times(subject).answer;
    case Kind::Members:
      return read_members(context_.workspace, subject).answer;
    case Kind::Host:
      return cache_.read_host_again(read, platform_named);
    case Kind::PackagesBelow:
      packages_.search(subject, again);
      break;
    case Kind::Status:
      workspace.exists(subject);
      break;
    case Kind::Glob:
      workspace.glob(subject);
      break;
    case Kind::Listing:
      workspace.list(subject);
      break;
    case Kind::Link:
      workspace.link(subject);
      break;
    case Kind::Variables:
      inputs.variables(subject);
      break;
    case Kind::Tracked:
      inputs.own_file(subject);
      break;
    case Kind::Readable:
      inputs.scan(decode<std::vector<SourcePattern>>(subject).value());
      break;
    case Kind::Environment:
      inputs.environment(decode<std::vector<EnvironmentPart>>(subject).value());
      break;
    case Kind::Registered:
      inputs.registered(subject);
      break;
    case Kind::Address:
      inputs.address(subject);
      break;
    case Kind::AllCpus:
      inputs.all_cpus(platform_named(subject));
      break;
    case Kind::MostCpus:
      inputs.most_cpus(platform_named(subject));
      break;
    case Kind::Gpus:
      inputs.gpus(platform_named(subject));
      break;
    case Kind::Trainer:
      inputs.trainer(platform_named(subject));
      break;
  }
  return again.at(0).answer;
}

/// Most reads are of these kinds, so they take a short cut: remembered digests, and an open folder, from
/// which the kernel has fewer names to look up.
Digest ReadChecker::file_or_folder(const RecordedRead& read) const {
  const Workspace& workspace = context_.workspace;
  FileDigests& digests = context_.store.digests();
  const bool is_output = read.kind == Kind::Output;
  const bool is_elsewhere =
      !is_output && (read.subject.starts_with("..") || !module_of(read.subject).empty());
  const std::string elsewhere = is_elsewhere ? workspace.on_disk(read.subject) : "";
  const std::string& path = is_elsewhere ? elsewhere : read.subject;
  const int folder = is_output ? outputs_.get() : root_.get();
  FileStatus status = is_output ? link_status_of(path, folder) : status_of(path, folder);
  const Content content = status.is_file() ? digests.of(path, status, folder)
                          : is_output ? output_content(join_path(workspace.output_folder(), path), digests)
                                      : scan_source(workspace.on_disk(read.subject), digests).content;
  return read.kind == Kind::Text && content.is_file() ? content.digest : answer_for(content);
}

std::optional<Strings> paths_of(const RecordedRead& read, const Workspace& workspace) {
  Strings paths;
  switch (read.kind) {
    case Kind::Text:
    case Kind::Surroundings:
    case Kind::PackagesBelow:
    case Kind::Status:
    case Kind::Glob:
    case Kind::Listing:
    case Kind::Link:
    case Kind::Source:
    case Kind::Tracked:
      paths = {read.subject};
      break;
    case Kind::Readable:
      paths = transformed(decode<std::vector<SourcePattern>>(read.subject).value(), &SourcePattern::path);
      break;
    case Kind::Environment:
      paths = transformed(decode<std::vector<EnvironmentPart>>(read.subject).value(), &EnvironmentPart::text);
      break;
    case Kind::Settings:
    case Kind::Registered:
    case Kind::Address:
      break;  // Their files are at the top of the workspace.
    case Kind::Times:
    case Kind::Output:
    case Kind::Members:
    case Kind::Variables:
    case Kind::AllCpus:
    case Kind::MostCpus:
    case Kind::Gpus:
    case Kind::Trainer:
    case Kind::Host:
      return std::nullopt;
  }
  return transformed(paths, [&](const std::string& path) { return workspace.on_disk(path); });
}

}  // namespace mlbuild
