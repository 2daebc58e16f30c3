#include "image/collection.h"

#include <archive.h>
#include <archive_entry.h>
#include <fmt/ranges.h>
#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <clocale>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "image/decode.h"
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

std::string extension_of(const fs::path& name) {
  return fold(name.extension().string());
}

bool is_image_name(const fs::path& name) {
  const std::string extension = extension_of(name);
  return extension == ".jpg" || extension == ".jpeg" || extension == ".jfif" || extension == ".png";
}

bool is_other_image(const fs::path& name, std::string_view start) {
  static const RE2 extension(
      R"(\.(apng|arw|avif|bmp|cr[23]|dcm|dib|dicom|dng|exr|fits|gif|hdr|hei[cf]|j2k|jp[2ex]|jxl|nef|orf|p[bgnp]m|)"
      R"(pcx|psd|qoi|ra[fw]|rw2|svg|tga|tiff?|webp))");
  // Downloads often have no extension. These start a GIF, a WebP, a TIFF, a BMP, and a HEIF or an AVIF.
  static const RE2 signature(
      R"((?s)^(GIF8[79]a|RIFF....WEBP|II\*\x00|MM\x00\*|BM....\x00{4}|....ftyp(hei|mif|avif)))", RE2::Latin1);
  return RE2::FullMatch(extension_of(name), extension) || is_jpeg(start) || is_png(start) ||
         RE2::PartialMatch(std::string(start), signature);
}

/// Decides which files to read, and makes sure that no sample is among the others.
class Sieve {
 public:
  /// How much of a file `pass_over` needs.
  static constexpr size_t kStartSize = 512;

  explicit Sieve(const std::vector<std::string>& skipped_extensions) {
    for (const std::string& extension : skipped_extensions) {
      skipped_.insert(fold(extension.empty() || extension.starts_with('.') ? extension : "." + extension));
    }
  }

  bool ignores(const fs::path& name) const {
    return is_hidden(name) || skipped_.contains(extension_of(name)) ||
           fold(name.filename().string()) == "thumbs.db";
  }

  void note_image(const fs::path& name) {
    for (fs::path folder = name.parent_path(); folders_with_images_.insert(folder).second;) {
      folder = folder.parent_path();
    }
  }

  /// For a file that is not named like a JPEG or a PNG.
  void pass_over(const fs::path& name, std::string_view start) {
    if (is_other_image(name, start)) {
      refuse(name, "is an image that would be left out");
    }
    if (start.find('\0') != std::string_view::npos) {
      binary_file_by_folder_.emplace(name.parent_path(), name);
    }
    ++strays_[name.has_extension() ? extension_of(name) : "without an extension"];
  }

  void finish() const {
    for (const auto& [folder, name] : binary_file_by_folder_) {
      if (!folders_with_images_.contains(folder)) {
        refuse(name, "would be left out, and its folder with it");
      }
    }
    std::vector<std::string> counts;
    counts.reserve(strays_.size());
    for (const auto& [extension, count] : strays_) {
      counts.push_back(fmt::format("{} {}", count, extension));
    }
    if (!counts.empty()) {
      log_line(fmt::format("skipped files that are not images: {}", fmt::join(counts, ", ")));
    }
  }

 private:
  [[noreturn]] static void refuse(const fs::path& name, std::string_view problem) {
    throw Error(
        "{} {}: only files named .jpg, .jpeg, .jfif or .png are read; convert or rename such files, or leave "
        "them out with the param skip_extensions = [\"{}\"]",
        name.string(), problem, extension_of(name));
  }

  std::set<std::string> skipped_;
  /// At any depth.
  std::set<fs::path> folders_with_images_;
  std::map<fs::path, fs::path> binary_file_by_folder_;
  std::map<std::string, int> strays_;
};

void visit_folder(const fs::path& folder, Sieve& sieve, const ImageFileVisitor& visit) {
  std::vector<fs::path> names;
  for (const auto& entry :
       fs::recursive_directory_iterator(folder, fs::directory_options::follow_directory_symlink)) {
    fs::path name = entry.path().lexically_relative(folder);
    if (!entry.is_directory() && !sieve.ignores(name)) {
      names.push_back(std::move(name));
    }
  }
  std::ranges::sort(names);
  // The other files come first, so that a refusal does not wait for the decoding.
  const auto images = std::ranges::stable_partition(names, std::not_fn(is_image_name));
  for (const fs::path& name : std::ranges::subrange(names.begin(), images.begin())) {
    const fs::path path = folder / name;
    sieve.pass_over(name,
                    fs::is_regular_file(path) ? MappedFile(path).bytes().substr(0, Sieve::kStartSize) : "");
  }
  for (const fs::path& name : images) {
    sieve.note_image(name);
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
      if (archive_entry_filetype(entry) == AE_IFDIR || sieve.ignores(name)) {
        continue;
      }
      if (!is_image_name(name)) {
        sieve.pass_over(name, contents(Sieve::kStartSize));
        continue;
      }
      if (archive_entry_filetype(entry) != AE_IFREG || archive_entry_hardlink(entry) != nullptr) {
        throw Error("{}: {} is a link; pack the images themselves, with tar --dereference --hard-dereference",
                    name_, name.string());
      }
      sieve.note_image(name);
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

  std::string contents(size_t most = std::string::npos) {
    std::string bytes;
    std::array<char, size_t{1} << 16> block;
    while (const la_ssize_t count =
               archive_read_data(archive_.get(), block.data(), std::min(block.size(), most - bytes.size()))) {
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

void visit_image_files(const fs::path& source, const std::vector<std::string>& skipped_extensions,
                       const ImageFileVisitor& visit) {
  Sieve sieve(skipped_extensions);
  if (fs::is_directory(source)) {
    visit_folder(source, sieve, visit);
  } else if (is_image_name(source)) {
    visit(display_name(source), std::string(MappedFile(source).bytes()));
  } else {
    ArchiveReader(source).visit_all(sieve, visit);
  }
  sieve.finish();
}

}  // namespace mlbuild::trainer
