#include "registry/serving.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include <set>

#include "base/path.h"
#include "graph/label.h"
#include "os/fs/draft.h"
#include "os/process/interrupt.h"

namespace mlbuild {
namespace {

constexpr std::string_view kDockerfile = R"(# {reference}, from the run {run}.
FROM scratch
COPY server/ /
COPY version/ /version/
ENV LD_LIBRARY_PATH=/lib/mlbuild MLBUILD_CPUS=1{more}
USER 65532:65532
EXPOSE 8000
ENTRYPOINT ["/bin/mlbuild-torch", "serve", "/version", "--host", "0.0.0.0"]
)";

constexpr std::string_view kManifests =
    R"(# {reference}. Set `image` to where you pushed it, and first make the token:
#   kubectl create secret generic {name} --from-literal=token=TOKEN
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "{name}"
spec:
  replicas: 1
  selector:
    matchLabels: {{ app: "{name}" }}
  template:
    metadata:
      labels: {{ app: "{name}" }}
    spec:
      automountServiceAccountToken: false
      containers:
        - name: server
          image: {name}:{number}
          ports:
            - containerPort: 8000
          env:
            - name: MLBUILD_SERVE_TOKEN
              valueFrom:
                secretKeyRef: {{ name: "{name}", key: token }}
            - name: MLBUILD_CPUS
              valueFrom:
                resourceFieldRef: {{ resource: requests.cpu }}
          resources:
            requests: {{ cpu: 1, memory: 512Mi }}
          readinessProbe:
            httpGet: {{ path: /v2/health/ready, port: 8000 }}
            periodSeconds: 2
          livenessProbe:
            tcpSocket: {{ port: 8000 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            capabilities: {{ drop: [ALL] }}
---
apiVersion: v1
kind: Service
metadata:
  name: "{name}"
spec:
  selector: {{ app: "{name}" }}
  ports:
    - {{ port: 80, targetPort: 8000 }}
)";

/// As Kubernetes and registries take it.
std::string service_name(const std::string& name) {
  constexpr size_t kLongest = 50;
  std::string made = replace_all(lowercase(name), "_", "-").substr(0, kLongest);
  made.erase(made.find_last_not_of('-') + 1);
  return !made.empty() && std::isalpha(static_cast<unsigned char>(made[0])) != 0 ? made : "model" + made;
}

/// The paths in the image of all that the server loads, with where they are here.
std::map<std::string, std::string> server_files(const Trainer& trainer, const std::string& version) {
  const Completion listed = run_program(trainer_invocation(trainer, {"libraries", version}, 1, false));
  if (listed.status != 0) {
    throw trainer_failure(listed);
  }
  std::map<std::string, std::string> files{{"bin/mlbuild-torch", trainer.program}};
  for (const std::string& path : nlohmann::json::parse(listed.out).get<Strings>()) {
    const std::string name(file_name(path));
    if (!path.starts_with('/') || is_within(path, version)) {
      continue;
    }
    // The program names the loader by its whole path.
    files[name.starts_with("ld-linux") ? path.substr(1) : "lib/mlbuild/" + name] = path;
    // MKL loads the kernels for whichever processor it finds.
    const std::string folder(parent_path(path));
    for (const FolderEntry& entry :
         name.starts_with("libmkl_core") ? list_folder(folder) : std::vector<FolderEntry>()) {
      const auto starts_so = [&](const char* start) { return entry.name.starts_with(start); };
      if (std::ranges::any_of(std::array{"libmkl_def", "libmkl_mc", "libmkl_avx", "libmkl_vml"}, starts_so) &&
          entry.type == FolderEntry::Type::File) {
        files["lib/mlbuild/" + entry.name] = join_path(folder, entry.name);
      }
    }
  }
  if (!trainer.libtorch_folder.empty()) {
    files["lib/mlbuild/libtorch_global_deps.so"] = trainer.libtorch_folder + "/libtorch_global_deps.so";
  }
  return files;
}

/// A library is loaded once, though it may be asked for by several names, as conda's OpenMP is.
void link_other_names(const std::map<std::string, std::string>& files, const std::string& server) {
  std::map<std::string, std::string> copies;
  std::set<std::string> folders;
  for (const auto& [place, original] : files) {
    copies[real_path(original)] = place;
    folders.emplace(parent_path(original));
  }
  for (const std::string& folder : folders) {
    for (const FolderEntry& entry : list_folder(folder)) {
      const std::string link = fmt::format("{}/lib/mlbuild/{}", server, entry.name);
      const auto copy = copies.find(real_path(join_path(folder, entry.name)));
      if (copy != copies.end() && contains(entry.name, ".so") && !link_status_of(link).exists()) {
        make_link("../../" + copy->second, link);
      }
    }
  }
}

/// The image's user owns nothing, and the exporter's umask may be strict.
void make_readable(const std::string& path) {
  const FileStatus status = link_status_of(path);
  if (!status.is_link()) {
    chmod(path.c_str(), status.is_folder() || status.is_executable() ? 0755 : 0644);
  }
  for (const FolderEntry& entry : status.is_folder() ? list_folder(path) : std::vector<FolderEntry>()) {
    make_readable(join_path(path, entry.name));
  }
}

}  // namespace

void lay_out_for_serving(Registry& registry, const Registry::Found& found, const std::string& alias,
                         Store& store, const std::string& folder) {
  const ProvenanceBundle bundle = registry.obtain(found.reference());
  const Result& result = bundle.runs[0].record.result;
  if (!is_name(result.run)) {
    throw failure(found.reference() + " has a damaged record");
  }
  make_folders(folder + "/files");
  for (const MadeOutput& output : result.outputs) {
    const std::string path = join_path(folder + "/files", output.path);
    make_folders(std::string(parent_path(path)));
    if (!store.get_copy(output.content, path)) {
      throw failure(fmt::format("the store has lost {}", printable(output.path)), "run `mlbuild fsck`");
    }
  }
  const nlohmann::json version{
      {"name", found.name}, {"version", std::to_string(found.number)}, {"run", result.run}, {"alias", alias}};
  write_file(folder + "/version.json", version.dump() + "\n");
}

Invocation trainer_invocation(const Trainer& trainer, Strings arguments, int threads, bool on_gpu) {
  arguments.insert(arguments.begin(), trainer.program);
  const std::string gpus = environment_variable("CUDA_VISIBLE_DEVICES").value_or("0");
  return {std::move(arguments),
          {fmt::format("MLBUILD_CPUS={}", threads), "MLBUILD_LIBTORCH=" + trainer.libtorch_folder,
           "CUDA_VISIBLE_DEVICES=" + (on_gpu ? gpus : "")}};
}

Error trainer_failure(const Completion& completion) {
  constexpr std::string_view kStart = "error: ";
  const std::string_view said = trim(completion.err);
  if (completion.status == 2) {
    return usage_error(printable(said.substr(0, said.find('\n'))));
  }
  return failure(said.starts_with(kStart) ? printable(said.substr(kStart.size()))
                                          : "the trainer failed: " + completion.error_output());
}

void export_to_docker(Registry& registry, const Registry::Found& found, Store& store,
                      const std::string& folder) {
  if (link_status_of(folder).exists()) {
    throw failure(printable(folder) + " is there already", "remove it, or choose another folder with --to");
  }
  const Trainer trainer = Trainer::find();
  const Draft draft(store.scratch(), folder);
  const std::string version = draft.path() + "/version";
  lay_out_for_serving(registry, found, "", store, version);
  const std::map<std::string, std::string> files = server_files(trainer, version);
  for (const auto& [place, original] : files) {
    throw_if_interrupted();
    const std::string path = join_path(draft.path() + "/server", place);
    make_folders(std::string(parent_path(path)));
    copy_file(real_path(original), path, 0755);
  }
  link_other_names(files, draft.path() + "/server");
  make_readable(draft.path() + "/server");
  make_readable(version);
  const auto filled = [&](std::string_view text) {
    return fmt::format(
        fmt::runtime(text), fmt::arg("reference", found.reference()),
        fmt::arg("run", printable(found.version.run)), fmt::arg("name", service_name(found.name)),
        fmt::arg("number", found.number),
        fmt::arg("more", trainer.libtorch_folder.empty() ? "" : " MLBUILD_LIBTORCH=/lib/mlbuild"));
  };
  write_file(draft.path() + "/Dockerfile", filled(kDockerfile));
  write_file(draft.path() + "/kubernetes.yaml", filled(kManifests));
  move_without_replacing(draft.path(), folder);
}

}  // namespace mlbuild
