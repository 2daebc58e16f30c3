// The first program of a pod. It needs nothing of the image but glibc, and fits into one ConfigMap.
//
//   unpack PARTS FOLDER
//
// The files PARTS/0, PARTS/1 and so on are one gzipped ustar archive, which it unpacks into FOLDER. It also
// writes its own variables, which are the image's, to FOLDER/image-variables.

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

constexpr size_t kBlock = 512;
constexpr const char* kArchive = "archive.tar.gz";
std::array<char, 256 * kBlock> buffer;

void require(bool succeeded, const char* subject) {
  if (!succeeded) {
    std::perror(subject);
    _exit(1);
  }
}

int create(const char* path) {
  unlink(path);
  const int file = open(path, O_WRONLY | O_CREAT | O_EXCL, 0755);
  require(file >= 0, path);
  return file;
}

void put(int file, const char* bytes, size_t size) {
  require(write(file, bytes, size) == static_cast<ssize_t>(size), "writing mlbuild");
}

void join_parts(const char* parts) {
  const int archive = create(kArchive);
  for (int number = 0;; ++number) {
    std::snprintf(buffer.data(), buffer.size(), "%s/%d", parts, number);
    const int part = open(buffer.data(), O_RDONLY);
    if (part < 0) {
      break;
    }
    for (ssize_t size = 0; (size = read(part, buffer.data(), buffer.size())) > 0;) {
      put(archive, buffer.data(), size);
    }
    close(part);
  }
  close(archive);
}

void take(gzFile archive, size_t size) {
  require(gzread(archive, buffer.data(), size) == static_cast<int>(size), "reading mlbuild's archive");
}

/// Says whether there was one.
bool unpack_entry(gzFile archive) {
  constexpr size_t kSizePlace = 124;
  constexpr size_t kTypePlace = 156;
  take(archive, kBlock);
  if (buffer[0] == 0) {
    return false;
  }
  if (buffer[kTypePlace] == '5') {
    mkdir(buffer.data(), 0755);
    return true;
  }
  const int file = create(buffer.data());
  for (size_t left = std::strtoull(&buffer[kSizePlace], nullptr, 8); left > 0;) {
    const size_t size = std::min(left, buffer.size());
    take(archive, (size + kBlock - 1) / kBlock * kBlock);
    put(file, buffer.data(), size);
    left -= size;
  }
  close(file);
  return true;
}

}  // namespace

int main(int count, char** words) {
  require(count == 3 && chdir(words[2]) == 0, "entering the pod's folder");
  const int variables = create("image-variables");
  for (char** variable = environ; *variable != nullptr; ++variable) {
    put(variables, *variable, std::strlen(*variable) + 1);
  }
  join_parts(words[1]);
  gzFile archive = gzopen(kArchive, "rb");
  require(archive != nullptr, kArchive);
  while (unpack_entry(archive)) {
  }
  gzclose(archive);
  unlink(kArchive);
}
