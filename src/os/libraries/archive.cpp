#include "os/libraries/archive.h"

#include <archive.h>
#include <archive_entry.h>
#include <fmt/format.h>

#include <clocale>
#include <memory>
#include <vector>

#include "base/error.h"
#include "base/path.h"
#include "base/text.h"
#include "os/fs/files.h"
#include "os/libraries/shared_library.h"
#include "os/process/interrupt.h"

#define ARCHIVE(name) MLBUILD_IMPORT(library(), archive_##name)

namespace mlbuild {
namespace {

const SharedLibrary& library() {
  static const SharedLibrary loaded(MLBUILD_LIBARCHIVE);
  return loaded;
}

/// libarchive converts names to the thread's locale, and in the "C" locale it drops those beyond ASCII.
class Utf8Locale {
 public:
  Utf8Locale() : locale_(newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr)), previous_(uselocale(locale_)) {}
  Utf8Locale(const Utf8Locale&) = delete;
  Utf8Locale& operator=(const Utf8Locale&) = delete;
  ~Utf8Locale() {
    uselocale(previous_);
    if (locale_ != nullptr) {
      freelocale(locale_);
    }
  }

 private:
  locale_t locale_;
  locale_t previous_;
};

class Unpacker {
 public:
  Unpacker(const std::string& from, std::string to, std::string name)
      : reader_(ARCHIVE(read_new)(), ARCHIVE(read_free)), to_(std::move(to)), name_(std::move(name)) {
    for (const auto support : {ARCHIVE(read_support_filter_gzip), ARCHIVE(read_support_filter_bzip2),
                               ARCHIVE(read_support_filter_xz), ARCHIVE(read_support_filter_zstd),
                               ARCHIVE(read_support_format_tar), ARCHIVE(read_support_format_zip),
                               ARCHIVE(read_support_format_7zip), ARCHIVE(read_support_format_raw)}) {
      support(reader_.get());
    }
    check(ARCHIVE(read_open_filename)(reader_.get(), from.c_str(), kBlockSize));
  }

  bool run() {
    archive_entry* entry = next();
    if (entry != nullptr && ARCHIVE(format)(reader_.get()) == ARCHIVE_FORMAT_RAW) {
      if (ARCHIVE(filter_count)(reader_.get()) <= 1) {
        return false;
      }
      write_data(to_, 0666);
      return true;
    }
    make_folders(to_);
    for (; entry != nullptr; entry = next()) {
      extract(entry);
    }
    return true;
  }

 private:
  static constexpr size_t kBlockSize = 256 * 1024;

  Error refusal(std::string_view cause) const {
    return failure(fmt::format("cannot unpack {}: {}", name_, cause));
  }

  void check(ssize_t result) const {
    if (result < 0 && result != ARCHIVE_WARN) {
      const char* cause = ARCHIVE(error_string)(reader_.get());
      throw refusal(cause != nullptr ? cause : "it is damaged");
    }
  }

  archive_entry* next() {
    archive_entry* entry = nullptr;
    const int result = ARCHIVE(read_next_header)(reader_.get(), &entry);
    check(result);
    return result == ARCHIVE_EOF ? nullptr : entry;
  }

  /// Where a member goes. It may neither leave the folder nor pass through a link that came before it.
  std::string place_of(const char* member) const {
    if (member == nullptr) {
      throw refusal("a member's name cannot be read");
    }
    const std::string path = normal_path(member);
    bool escapes = leaves_folder(path);
    for (std::string_view above = parent_path(path); !escapes && !above.empty(); above = parent_path(above)) {
      escapes = link_status_of(join_path(to_, above)).is_link();
    }
    if (escapes) {
      throw refusal(fmt::format("{} would land outside its folder", printable(member)));
    }
    return join_path(to_, path);
  }

  void extract(archive_entry* entry) {
    const std::string path = place_of(ARCHIVE(entry_pathname)(entry));
    const mode_t mode = ARCHIVE(entry_mode)(entry);
    if (S_ISDIR(mode) || path == to_) {
      make_folders(path);
      return;
    }
    make_folders(std::string(parent_path(path)));
    remove_tree(path);
    if (const char* original = ARCHIVE(entry_hardlink)(entry)) {
      const std::string from = place_of(original);
      if (!link_status_of(from).is_file()) {
        throw refusal(fmt::format("a member is a hard link to {}, which is not a file", printable(original)));
      }
      copy_file(from, path, status_of(from).mode & 0777);
    } else if (const char* target = ARCHIVE(entry_symlink)(entry)) {
      make_link(target, path);
    } else if (S_ISREG(mode)) {
      write_data(path, (mode & 0111) != 0 ? 0777 : 0666);
    }
  }

  void write_data(const std::string& path, mode_t mode) {
    const Descriptor file = open_file(path, O_WRONLY | O_CREAT | O_EXCL, mode);
    const auto read = ARCHIVE(read_data);
    while (const ssize_t size = read(reader_.get(), buffer_.data(), buffer_.size())) {
      check(size < 0 ? ARCHIVE_FATAL : ARCHIVE_OK);
      throw_if_interrupted();
      write_all(file, {buffer_.data(), static_cast<size_t>(size)}, path);
    }
  }

  Utf8Locale locale_;
  std::unique_ptr<archive, int (*)(archive*)> reader_;
  std::string to_;
  std::string name_;
  std::vector<char> buffer_ = std::vector<char>(kBlockSize);
};

}  // namespace

bool unpack(const std::string& from, const std::string& to, const std::string& name) {
  return Unpacker(from, to, name).run();
}

}  // namespace mlbuild
