#pragma once

#include "serve/http.h"
#include "step/files.h"
#include "step/params.h"

// One function for each rule. Each throws if it cannot write a complete output.
namespace mlbuild::trainer {

/// The inputs of all the rules, by their names there, and the output. One that is not given is empty.
struct Paths {
  fs::path train_images;
  fs::path train_labels;
  fs::path test_images;
  fs::path test_labels;
  fs::path images;
  fs::path file;
  fs::path test_file;
  fs::path data;
  fs::path weights;
  fs::path module;
  fs::path model;
  fs::path samples;
  fs::path out;
};

void idx_dataset(const Paths& paths, const Params& params);
void image_dataset(const Paths& paths, const Params& params);
void table_dataset(const Paths& paths, const Params& params);
void compile_module(const Paths& paths, const Params& params);
void extract_features(const Paths& paths, const Params& params);
void train(const Paths& paths, const Params& params);
void evaluate(const Paths& paths, const Params& params);
void predict(const Paths& paths, const Params& params);

/// The defaults are those of `mlbuild model serve`, and docs/reference/serving.md states them.
struct ServeOptions {
  std::string version;  ///< Its folder.
  HttpOptions http{"127.0.0.1", 8000, 16 << 20, 256};
  int64_t most_samples = 1024;
  bool needs_no_token = false;
  bool follows_input = false;  ///< It gets later versions on standard input, and ends with that.
};

// These two are no rules. Each prints a line of JSON: when it is ready, and of the libraries that serving
// needs.
void serve(const ServeOptions& options);
void list_libraries(const fs::path& version);

}  // namespace mlbuild::trainer
