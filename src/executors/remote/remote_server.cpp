#include "executors/remote/remote_server.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/encoding.h"
#include "base/parallel.h"
#include "base/path.h"
#include "base/units.h"
#include "base/unless_failed.h"
#include "os/fs/optional_file.h"
#include "os/gpu/gpus.h"
#include "os/process/interrupt.h"
#include "os/process/program.h"

namespace mlbuild {
namespace {

using Verb = RemoteRequest::Verb;

JobState poll(const JobFolder& job, uint64_t log_offset) {
  JobState state;
  // Opening a folder makes NFS forget which files it found missing there.
  try_open(job.path, O_RDONLY | O_DIRECTORY);
  // In this order, a job that is not alive has left all that it ever will.
  state.is_alive = !FileLock::try_acquire(job.locks, job.slot);
  state.is_submitted = status_of(job.file("job")).exists() && !status_of(job.file("cancel")).exists();
  state.is_afresh = status_of(job.file("afresh")).exists();
  const std::optional<JobEnd> outcome = unseal<JobEnd>(try_read_file(job.file("outcome")).value_or(""));
  const Descriptor log = try_open(job.file("log"), O_RDONLY);
  const uint64_t left = std::max(status_of(log).size, log_offset) - log_offset;
  state.log.resize(std::min(left, kMiB));
  state.log.resize(std::max<ssize_t>(
      0, pread(log.get(), state.log.data(), state.log.size(), static_cast<off_t>(log_offset))));
  state.progress = decode<Progress>(try_read_file(job.file("progress")).value_or("")).value_or(Progress());
  if (outcome && state.log.size() == left) {
    state.end = outcome;
  }
  state.launcher_output = try_read_file(job.file("said")).value_or("").substr(0, 4 * kKiB);
  return state;
}

}  // namespace

JobFolder::JobFolder(const std::string& remote_folder, const std::string& job)
    : path(remote_folder + "/jobs/" + job), locks(remote_folder + "/jobs.lock"), slot(Digest::of(job).low) {
  if (!is_name(job)) {
    throw failure(quote(job) + " names no job");
  }
}

std::string JobFolder::file(std::string_view name) const {
  return join_path(path, name);
}

std::string prepare_remote_folder(const std::string& folder) {
  make_folders(folder);
  // Both hold what the user's own files do, which may be private.
  for (const char* part : {"/jobs", "/store"}) {
    make_folders(folder + part);
    chmod((folder + part).c_str(), S_IRWXU);
  }
  return real_path(folder);
}

std::vector<Digest> uncollected_blobs(const std::string& remote_folder, const StoreLayout& store) {
  constexpr int64_t kPatience = int64_t{30} * 24 * 3600 * 1'000'000'000;
  std::vector<Digest> blobs;
  for (const FolderEntry& job : list_folder(remote_folder + "/jobs")) {
    const std::string path = remote_folder + "/jobs/" + job.name + "/outcome";
    std::optional<JobEnd> outcome = unseal<JobEnd>(read_if_present(path).value_or(""));
    if (outcome && status_of(path).modified_ns > unix_nanoseconds() - kPatience) {
      const RunRecord record{.result = {.outputs = outcome->outcome.outputs},
                             .checkpoint = outcome->leftovers};
      std::ranges::copy(blobs_of(record, store), std::back_inserter(blobs));
    }
  }
  return blobs;
}

RemoteCapacity local_capacity() {
  return {.cpus = static_cast<int>(processor_count()),
          .gpus = static_cast<int>(find_gpus(Variables::of_process()).names.size()),
          .trainer = unless_failed(Trainer::find)};
}

RemoteFolder::RemoteFolder(const std::string& folder) : path(prepare_remote_folder(folder)) {}

RemoteServer::RemoteServer(const std::string& folder, std::string top)
    : folder_(folder), top_(top.empty() ? folder_.path : std::move(top)) {}

void RemoteServer::start(const std::string& job, const Strings& secrets) const {
  constexpr int kMostLooks = 1000;
  const JobFolder folder(folder_.path, job);
  output_of({{"sh", "-c", R"("$@" >"$0" 2>&1 &)", folder.file("said"), read_link("/proc/self/exe"),
              std::string(kRemoteCommand), "run", folder_.path, top_, job},
             secrets},
            "starting the job");
  for (int look = 0; look < kMostLooks && !status_of(folder.file("started")).exists() &&
                     status_of(folder.file("said")).size == 0;
       ++look) {
    interruptible_sleep(0.01);
  }
}

std::string RemoteServer::ask(const RemoteRequest& request) {
  const std::lock_guard lock(mutex_);
  switch (request.verb) {
    case Verb::Capacity:
      return encode(local_capacity());
    case Verb::CheckHost:
      return encode(Host(top_, store_, Variables::of_process())
                        .differences({}, decode<ObservedInputs>(request.bytes).value()));
    case Verb::Missing: {
      std::vector<Digest> digests = decode<std::vector<Digest>>(request.bytes).value();
      std::erase_if(digests, [&](const Digest& digest) {
        return store_.has_blob(digest) && touch_file(store_.layout().blob(digest));
      });
      return encode(digests);
    }
    case Verb::Put:
      return encode(receiver_.take(request.job, decode<std::vector<Piece>>(request.bytes).value()));
    case Verb::Get:
      return encode(read_pieces(decode<std::vector<Piece>>(request.bytes).value(),
                                [&](const Digest& digest) { return store_.layout().blob(digest); }));
    default:
      break;
  }
  const JobFolder job(folder_.path, request.job);
  if (request.verb == Verb::Poll) {
    return encode(poll(job, decode<uint64_t>(request.bytes).value()));
  }
  if (request.verb == Verb::Start) {
    start(request.job, decode<Strings>(request.bytes).value());
  } else if (request.verb == Verb::Cancel) {
    try_open(job.file("cancel"), O_WRONLY | O_CREAT);
  } else {
    remove_tree(job.path);
  }
  if (request.verb == Verb::Submit) {
    make_folders(job.path);
    if (decode<Submission>(request.bytes).value().job.purpose != Job::Purpose::Build) {
      write_file(job.file("afresh"), "");
    }
    write_file(job.file("log"), "");
    write_file(job.file("said"), "");
    replace_file(job.file("job"), request.bytes);
  }
  return {};
}

std::string RemoteServer::answer(const RemoteRequest& request) {
  RemoteAnswer answer;
  try {
    answer.bytes = ask(request);
  } catch (const std::exception& error) {
    answer.error = error.what();
  }
  return encode(answer);
}

void RemoteServer::serve_files(const std::string& job) {
  constexpr double kIdleSeconds = 30;
  const JobFolder folder(folder_.path, job);
  // A requeued job goes on where it was.
  size_t answered = whole_frames(read_file(folder.file("answers"))).size();
  for (double last = steady_seconds(); steady_seconds() < last + kIdleSeconds; interruptible_sleep(0.05)) {
    const Strings questions = whole_frames(try_read_file(folder.file("questions")).value_or(""));
    for (; answered < questions.size(); last = steady_seconds()) {
      const std::string reply = framed(answer({Verb::CheckHost, "", questions[answered++]}));
      folder_.digests.save();
      write_all(open_file(folder.file("answers"), O_WRONLY | O_APPEND), reply, "an answer");
    }
  }
}

void RemoteServer::serve() {
  const Descriptor out(dup(STDOUT_FILENO));
  write_all(out, "\n" + remote_greeting(), "standard output");
  while (const std::optional<std::string> message = read_framed(STDIN_FILENO)) {
    write_all(out, framed(answer(decode<RemoteRequest>(*message).value())), "standard output");
  }
  folder_.digests.save();
}

}  // namespace mlbuild
