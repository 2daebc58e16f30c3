#include "executors/remote/transfer.h"

#include <fcntl.h>
#include <unistd.h>

#include <set>

#include "base/encoding.h"
#include "base/path.h"
#include "base/units.h"
#include "os/process/interrupt.h"
#include "worker/staging/staging.h"

namespace mlbuild {
namespace {

using Verb = RemoteRequest::Verb;

constexpr uint64_t kBatchBytes = 4 * kMiB;
constexpr size_t kBatchPieces = 1000;

/// Calls `move` with what is still to be moved, which returns the pieces that it moved.
void move_all(const std::vector<Digest>& digests,
              const std::function<std::vector<Piece>(std::span<const Piece>)>& move) {
  std::vector<Piece> all = transformed(digests, [](const Digest& digest) { return Piece{digest}; });
  for (std::span<Piece> rest = all; !rest.empty();) {
    throw_if_interrupted();
    const std::vector<Piece> moved = move(rest.first(std::min(rest.size(), kBatchPieces)));
    for (const Piece& piece : moved) {
      rest[0].offset += piece.bytes.size();
      rest = rest.subspan(piece.is_last ? 1 : 0);
    }
  }
}

void fetch_blobs(const std::set<Digest>& digests, Store& store, RpcChannel& channel, bool sync) {
  std::vector<Digest> missing;
  std::ranges::copy_if(digests, std::back_inserter(missing), [&](const Digest& digest) {
    return digest && !(store.has_blob(digest) && touch_file(store.layout().blob(digest)));
  });
  PieceReceiver receiver(store, sync);
  move_all(missing, [&](std::span<const Piece> wanted) {
    std::vector<Piece> pieces = decode<std::vector<Piece>>(channel.ask({Verb::Get, "", encode(wanted)}))
                                    .value_or(std::vector<Piece>());
    if (pieces.empty() || pieces.size() > wanted.size() || !receiver.take("", pieces).empty()) {
      throw failure("an output came back damaged from the executor", "build again");
    }
    return pieces;
  });
}

}  // namespace

std::vector<Digest> PieceReceiver::take(const std::string& sender, const std::vector<Piece>& pieces) {
  std::vector<Digest> wrong;
  for (const Piece& piece : pieces) {
    std::string& draft = drafts_[{sender, piece.digest}];
    draft = piece.offset == 0 || draft.empty() ? store_.scratch_path() : draft;
    write_all(open_file(draft, O_WRONLY | O_CREAT | O_APPEND), piece.bytes, draft);
    if (piece.is_last) {
      if (!store_.put_draft(draft, piece.digest, sync_)) {
        wrong.push_back(piece.digest);
      }
      drafts_.erase({sender, piece.digest});
    }
  }
  return wrong;
}

std::vector<Piece> read_pieces(std::span<const Piece> wanted,
                               const std::function<std::string(const Digest&)>& path_of) {
  std::vector<Piece> pieces;
  uint64_t room = kBatchBytes;
  for (size_t i = 0; i < wanted.size() && room > 0; ++i) {
    Piece& piece = pieces.emplace_back(wanted[i]);
    const std::string path = path_of(piece.digest);
    const Descriptor file = open_file(path, O_RDONLY | O_NONBLOCK);
    const uint64_t left = std::max(status_of(file).size, piece.offset) - piece.offset;
    piece.bytes.resize(std::min(left, room));
    if (pread(file.get(), piece.bytes.data(), piece.bytes.size(), static_cast<off_t>(piece.offset)) < 0) {
      throw system_failure("read", path);
    }
    piece.is_last = left <= room;
    room -= piece.bytes.size();
  }
  return pieces;
}

std::map<Digest, BlobSource> files_to_send(const Job& job, Store& store) {
  keep_sources(job, store);
  std::map<Digest, BlobSource> sources;
  for (size_t i = 0; i < job.local.size(); ++i) {
    const LocalFile& local = job.local[i];
    const auto add_file = [&](const Content& content, const std::string& path) {
      sources[content.digest] = {path, local.is_stored};
    };
    const Content& content = job.action.files[i].content;
    if (!content.is_folder()) {
      add_file(content, local.path);
      continue;
    }
    const std::shared_ptr<const Tree> tree =
        local.is_stored ? store.get_tree(content, local.path) : local.scan.tree;
    if (!tree) {
      throw failure(printable(local.path) + " was lost during this build",
                    "build again, which makes it anew");
    }
    sources[store.put_bytes(encode(*tree))] = {"", true};
    for (const TreeEntry& entry : *tree) {
      if (entry.content.is_file()) {
        add_file(entry.content, join_path(local.path, entry.path));
      }
    }
  }

  for (const TreeEntry& entry :
       job.action.readable ? std::span(*job.action.readable) : std::span<const TreeEntry>()) {
    if (entry.content.is_file()) {
      // The store's copy is as the file was when the build began.
      const std::string kept = store.layout().blob(entry.content.digest);
      sources.try_emplace(
          entry.content.digest,
          BlobSource{status_of(kept).exists() ? kept : join_path(job.readable_folder, entry.path), false});
    }
  }
  return sources;
}

void ServedJob::send(const Submission& submission) {
  const std::map<Digest, BlobSource> sources = files_to_send(submission.job, store_);
  const std::vector<Digest> digests = transformed(sources, [](const auto& source) { return source.first; });
  const auto path_of = [&](const Digest& digest) {
    const BlobSource& source = sources.at(digest);
    return source.stored && store_.put_copy(source.path, digest) ? store_.layout().blob(digest) : source.path;
  };
  move_all(decode<std::vector<Digest>>(server_.ask({Verb::Missing, "", encode(digests)})).value(),
           [&](std::span<const Piece> wanted) {
             std::vector<Piece> pieces = read_pieces(wanted, path_of);
             const std::vector<Digest> wrong =
                 decode<std::vector<Digest>>(server_.ask({Verb::Put, name_, encode(pieces)})).value();
             if (!wrong.empty()) {
               throw SourceChanged(sources.at(wrong[0]).path);
             }
             return pieces;
           });
  server_.ask({Verb::Submit, name_, encode(submission)});
}

JobState ServedJob::poll(bool reads_log) {
  constexpr uint64_t kPastTheEnd = uint64_t{1} << 62;
  const RemoteRequest request{Verb::Poll, name_, encode(reads_log ? log_size_ : kPastTheEnd)};
  JobState state = decode<JobState>(server_.ask(request)).value();
  log_size_ += state.log.size();
  return state;
}

void ServedJob::fetch(const Content& content, bool sync) {
  fetch_blobs({content.digest}, store_, server_, sync);
  if (content.is_folder()) {
    const std::vector<Digest> files = blobs_of({.checkpoint = content}, store_.layout());
    fetch_blobs({files.begin(), files.end()}, store_, server_, sync);
  }
}

}  // namespace mlbuild
