#include "step/files.h"

#include <fcntl.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include <cerrno>
#include <cstring>

#include "step/error.h"

namespace mlbuild::trainer {
namespace {

[[noreturn]] void fail(std::string_view operation, const fs::path& path, int reason = errno) {
  throw Error("cannot {} {}: {}", operation, path.string(), std::strerror(reason));
}

}  // namespace

OutputFile::OutputFile(fs::path path) : path_(std::move(path)), partial_path_(path_.string() + ".partial") {
  const int descriptor = ::open(partial_path_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
  file_ = descriptor < 0 ? nullptr : ::fdopen(descriptor, "w");
  if (file_ == nullptr) {
    fail("create", path_);
  }
  std::setvbuf(file_, buffer_.data(), _IOFBF, buffer_.size());
}

OutputFile::~OutputFile() {
  std::fclose(file_);
  ::unlink(partial_path_.c_str());
}

void OutputFile::write(std::string_view bytes) {
  if (!bytes.empty() && std::fwrite(bytes.data(), 1, bytes.size(), file_) != bytes.size()) {
    fail("write", path_);
  }
}

void OutputFile::sync() {
  if (std::fflush(file_) != 0 || ::fdatasync(::fileno(file_)) != 0) {
    fail("write", path_);
  }
}

void OutputFile::commit() {
  if (std::fflush(file_) != 0) {
    fail("write", path_);
  }
  if (::rename(partial_path_.c_str(), path_.c_str()) != 0) {
    fail("create", path_);
  }
}

void write_file(const fs::path& path, std::string_view bytes) {
  OutputFile file(path);
  file.write(bytes);
  file.commit();
}

void write_json(const fs::path& path, const nlohmann::json& document) {
  // Class names come from file names, which need not be UTF-8.
  write_file(path, document.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + "\n");
}

nlohmann::json read_json(const fs::path& path) {
  const MappedFile file(path);
  try {
    return nlohmann::json::parse(file.bytes());
  } catch (const nlohmann::json::exception& error) {
    throw Error("{} is not JSON: {}", path.string(), error.what());
  }
}

std::string display_name(const fs::path& path) {
  return (path.has_filename() ? path : path.parent_path()).filename().string();
}

fs::path runtime_folder() {
  return fs::read_symlink("/proc/self/exe").parent_path().parent_path() / "lib" / "mlbuild";
}

}  // namespace mlbuild::trainer
