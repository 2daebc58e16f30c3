#include "image/collection.h"

#include <archive.h>
#include <archive_entry.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <clocale>
#include <map>
#include <memory>
#include <vector>

#include "step/context.h"
#include "step/error.h"
#include "table/text.h"

namespace mlbuild::trainer {
namespace {

bool is_hidden(const fs::path& name) {
  return std::any_of(name.begin(), name.end(), [](const fs::path& part) {
    return part.string().starts_with('.') || part == "__MACOSX";
  });
}

bool is_image_name(const fs::path& name) {
  const std::string extension = fold(name.extension().string());
  return extension == ".jpg" || extension == ".jpeg" || extension == ".jfif" || extension == ".png";
}

/// Decides which files to read, and remembers the others by extension.
class Sieve {
 public:
  bool admits(const fs::path& name) {
    if (is_hidden(name)) {
      return false;
    }
    if (!is_image_name(name)) {
      ++strays_[name.has_extension() ? fold(name.extension().string()) : "without an extension"];
    }
    return is_image_name(name);
  }

  void report() const {
    std::vector<std::string> counts;
    counts.reserve(strays_.size());
    for (const auto& [extension, count] : strays_) {
      counts.push_back(fmt::format("{} {}", count, extension));
    }
    if (!counts.empty()) {
      log_line(fmt::format("skipped files that are not JPEG or PNG: {}", fmt::join(counts, ", ")));
    }
  }

 private:
  std::map<std::string, int> strays_;
};

void visit_folder(const fs::path& folder, Sieve& sieve, const ImageFileVisitor& visit) {
  std::vector<fs::path> names;
  for (const auto& entry :
       fs::recursive_directory_iterator(folder, fs::directory_options::follow_directory_symlink)) {
    fs::path name = entry.path().lexically_relative(folder);
    if (!entry.is_directory() && sieve.admits(name)) {
      names.push_back(std::move(name));
    }
  }
  std::ranges::sort(names);
  for (const fs::path& name : names) {
    visit(name, std::string(MappedFile(folder / name).bytes()));
  }
}

class ArchiveReader {
 public:
  explicit ArchiveReader(const fs::path& path) : name_(display_name(path)) {
    constexpr size_t kBlockSize = size_t{1} << 20;
    // libarchive converts names to the locale's encoding, and drops those that it cannot.
    std::setlocale(LC_CTYPE, "C.UTF-8");
    archive_read_support_filter_all(archive_.get());
    archive_read_support_format_tar(archive_.get());
    archive_read_support_format_zip(archive_.get());
    if (archive_read_open_filename(archive_.get(), path.c_str(), kBlockSize) != ARCHIVE_OK) {
      throw Error("{} is not a folder, a JPEG or PNG image, or a tar or zip archive: {}", name_, reason());
    }
  }

  void visit_all(Sieve& sieve, const ImageFileVisitor& visit) {
    while (archive_entry* entry = next()) {
      const fs::path name = checked_name(entry);
      if (archive_entry_filetype(entry) == AE_IFDIR || !sieve.admits(name)) {
        continue;
      }
      if (archive_entry_filetype(entry) != AE_IFREG || archive_entry_hardlink(entry) != nullptr) {
        throw Error("{}: {} is a link; pack the images themselves, with tar --dereference --hard-dereference",
                    name_, name.string());
      }
      visit(name, contents());
    }
  }

 private:
  std::string reason() const {
    const char* text = archive_error_string(archive_.get());
    return text == nullptr ? "it is cut short" : text;
  }

  archive_entry* next() {
    archive_entry* entry = nullptr;
    const int status = archive_read_next_header(archive_.get(), &entry);
    if (status == ARCHIVE_EOF) {
      return nullptr;
    }
    if (status != ARCHIVE_OK && status != ARCHIVE_WARN) {
      throw Error("{} is damaged: {}", name_, reason());
    }
    return entry;
  }

  fs::path checked_name(archive_entry* entry) const {
    const char* text = archive_entry_pathname(entry);
    if (text == nullptr) {
      throw Error("{} has a file whose name cannot be read; unpack it and give the folder", name_);
    }
    fs::path name = fs::path(text).lexically_normal();
    if (name.is_absolute() || (!name.empty() && *name.begin() == "..")) {
      throw Error("{}: the path {} leads outside the archive", name_, text);
    }
    return name;
  }

  std::string contents() {
    std::string bytes;
    std::array<char, size_t{1} << 16> block;
    while (const la_ssize_t count = archive_read_data(archive_.get(), block.data(), block.size())) {
      if (count < 0) {
        throw Error("{} is damaged: {}", name_, reason());
      }
      bytes.append(block.data(), count);
    }
    return bytes;
  }

  std::string name_;
  std::unique_ptr<archive, int (*)(archive*)> archive_{archive_read_new(), archive_read_free};
};

}  // namespace

void visit_image_files(const fs::path& source, const ImageFileVisitor& visit) {
  Sieve sieve;
  if (fs::is_directory(source)) {
    visit_folder(source, sieve, visit);
  } else if (is_image_name(source)) {
    visit(display_name(source), std::string(MappedFile(source).bytes()));
  } else {
    ArchiveReader(source).visit_all(sieve, visit);
  }
  sieve.report();
}

}  // namespace mlbuild::trainer
