#pragma once

#include <functional>
#include <string>
#include <vector>

#include "step/files.h"

namespace mlbuild::trainer {

/// Takes an image's path inside its collection, and its file's bytes.
using ImageFileVisitor = std::function<void(std::string name, std::string bytes)>;

/// Visits the files named like JPEG or PNG images in a folder, at any depth, or in an archive; or the
/// one image that `source` is. Hidden files and those with `skipped_extensions` are passed over. Any other
/// file that may be an image is an error, and the rest are counted in the log.
/// An archive is read in place and never unpacked, so its paths cannot touch the disk.
void visit_image_files(const fs::path& source, const std::vector<std::string>& skipped_extensions,
                       const ImageFileVisitor& visit);

}  // namespace mlbuild::trainer
