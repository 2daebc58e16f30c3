#include "image/pipeline.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <optional>
#include <utility>

#include "image/collection.h"
#include "image/decode.h"
#include "step/context.h"
#include "step/error.h"

namespace mlbuild::trainer {
namespace {

constexpr size_t kMostImagesPerChunk = 256;
constexpr size_t kMostBytesPerChunk = size_t{256} << 20;

struct Job {
  std::string name;
  std::string file;
  std::vector<uint8_t> pixels;
  std::optional<std::string> failure;
};

void run_jobs(std::vector<Job>& jobs, const Shape& shape) {
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t index = next++; index < jobs.size(); index = next++) {
      Job& job = jobs[index];
      try {
        const Image image = decode_image(job.file, std::max(shape[1], shape[2]));
        job.pixels = crop_and_resize(image, shape);
      } catch (const Error& error) {
        job.failure = error.what();
      }
    }
  };
  std::vector<std::future<void>> workers;
  for (int count = 1; count < given_cpus(); ++count) {
    workers.push_back(std::async(std::launch::async, work));
  }
  work();
  for (std::future<void>& worker : workers) {
    worker.get();
  }
}

/// Adds the images that it skips to `broken`.
void process_chunk(std::vector<Job> jobs, Shape shape, bool skip_broken, const ImageChunkVisitor& visit,
                   std::vector<std::string>& broken) {
  run_jobs(jobs, shape);
  std::vector<std::string> names;
  std::vector<uint8_t> pixels;
  for (Job& job : jobs) {
    if (!job.failure) {
      names.push_back(std::move(job.name));
      pixels.insert(pixels.end(), job.pixels.begin(), job.pixels.end());
    } else if (skip_broken) {
      log_line(fmt::format("skipped the broken image {}: {}", job.name, *job.failure));
      broken.push_back(std::move(job.name));
    } else {
      throw Error("{} is a broken image: {}; remove it, or set the param skip_broken = true", job.name,
                  *job.failure);
    }
  }
  if (!names.empty()) {
    shape.insert(shape.begin(), std::ssize(names));
    visit(names, Array::of(ElementType::kU8, std::move(shape), std::move(pixels)));
  }
}

}  // namespace

std::vector<std::string> prepare_images(const fs::path& source, const Shape& shape, const Params& params,
                                        const ImageChunkVisitor& visit) {
  const bool skip_broken = params.get<bool>("skip_broken");
  std::vector<Job> jobs;
  size_t held_bytes = 0;
  size_t count = 0;
  std::vector<std::string> broken;
  visit_image_files(source, params.strings("skip_extensions"), [&](std::string name, std::string file) {
    ++count;
    held_bytes += file.size() + element_count(shape);
    jobs.push_back({std::move(name), std::move(file), {}, {}});
    if (jobs.size() == kMostImagesPerChunk || held_bytes >= kMostBytesPerChunk) {
      process_chunk(std::exchange(jobs, {}), shape, skip_broken, visit, broken);
      held_bytes = 0;
    }
  });
  process_chunk(std::move(jobs), shape, skip_broken, visit, broken);
  if (broken.size() == count) {
    throw Error("{} holds no readable .jpg, .jpeg or .png image", display_name(source));
  }
  return broken;
}

}  // namespace mlbuild::trainer
