#pragma once

#include <functional>
#include <string>

#include "step/files.h"

namespace mlbuild::trainer {

/// Takes an image's path inside its collection, and its file's bytes.
using ImageFileVisitor = std::function<void(std::string name, std::string bytes)>;

/// Visits the files named like JPEG or PNG images in a folder, at any depth, or in an archive; or the
/// one image that `source` is. Hidden files are passed over, and other files are counted in the log.
/// An archive is read in place and never unpacked, so its paths cannot touch the disk.
void visit_image_files(const fs::path& source, const ImageFileVisitor& visit);

}  // namespace mlbuild::trainer
