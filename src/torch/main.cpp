#include <CLI/CLI.hpp>

#include <cstdio>
#include <cstdlib>
#include <vector>

#include "commands/commands.h"
#include "step/context.h"

namespace mlbuild::trainer {
namespace {

struct Input {
  const char* flag;
  fs::path Paths::* path;
  bool required = true;
};

struct Command {
  const char* name;
  const char* description;
  void (*run)(const Paths&, const Params&);
  std::vector<Input> inputs;
  bool writes_folder = true;
};

std::vector<Command> commands() {
  const Input data{"--data", &Paths::data};
  const Input model{"--model", &Paths::model};
  return {
      {"idx-dataset",
       "Prepare the four IDX files of MNIST or a relative",
       idx_dataset,
       {{"--train-images", &Paths::train_images},
        {"--train-labels", &Paths::train_labels},
        {"--test-images", &Paths::test_images},
        {"--test-labels", &Paths::test_labels}}},
      {"image-dataset",
       "Prepare a folder or an archive of photos",
       image_dataset,
       {{"--images", &Paths::images}}},
      {"table-dataset",
       "Prepare a CSV file",
       table_dataset,
       {{"--file", &Paths::file}, {"--test-file", &Paths::test_file, false}}},
      {"module", "Compile the C++ network in the working folder", compile_module, {}, false},
      {"features",
       "Run a frozen backbone over images",
       extract_features,
       {data, {"--weights", &Paths::weights}}},
      {"train",
       "Train a network",
       train,
       {data, {"--weights", &Paths::weights, false}, {"--module", &Paths::module, false}}},
      {"eval", "Score a model on the test samples", evaluate, {data, model}},
      {"predict", "Run a model on new samples", predict, {model, {"--samples", &Paths::samples}}, false},
  };
}

void add_serving(CLI::App& app, ServeOptions& options) {
  CLI::App* parser =
      app.add_subcommand("serve", "Answer requests with a registered version, as mlbuild lays it out");
  parser->add_option("version", options.version)->required();
  // An image gives one, which its user may override.
  parser->add_option("--host", options.http.host)->take_last();
  parser->add_option("--port", options.http.port)->check(CLI::Range(0, int{UINT16_MAX}));
  parser->add_option("--max-body", options.http.most_body_bytes)->transform(CLI::AsSizeValue(false));
  parser->add_option("--max-batch", options.most_samples)->check(CLI::PositiveNumber);
  parser->add_option("--max-connections", options.http.most_connections)->check(CLI::PositiveNumber);
  parser->add_flag("--no-token", options.needs_no_token);
  parser->add_flag("--follow", options.follows_input);
  parser->callback([&options] { serve(options); });

  parser = app.add_subcommand("libraries", "List the shared libraries that serving a version needs");
  parser->add_option("version", options.version)->required();
  parser->callback([&options] { list_libraries(options.version); });
}

int run(int argc, char** argv) {
  CLI::App app("The program behind mlbuild's training rules. Params come from the file $MLBUILD_PARAMS.",
               "mlbuild-torch");
  app.require_subcommand(1);
  Paths paths;
  for (const Command& command : commands()) {
    CLI::App* parser = app.add_subcommand(command.name, command.description);
    std::vector<Input> options = command.inputs;
    options.push_back({"--out", &Paths::out});
    for (const Input& option : options) {
      const auto store = [&paths, option](const std::string& value) { paths.*option.path = value; };
      parser->add_option_function<std::string>(option.flag, store)
          ->type_name("PATH")
          ->required(option.required);
    }
    parser->callback([&paths, command] {
      if (command.writes_folder) {
        fs::create_directories(paths.out);
      }
      const auto params_file = variable("MLBUILD_PARAMS");
      command.run(paths, Params(params_file ? read_json(*params_file) : nlohmann::json::object()));
    });
  }
  ServeOptions serve_options;
  add_serving(app, serve_options);
  try {
    app.parse(argc, argv);
    return 0;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  } catch (const std::bad_alloc&) {
    std::fputs("error: out of memory\n", stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
  }
  return 1;
}

}  // namespace
}  // namespace mlbuild::trainer

int main(int argc, char** argv) {
  const int status = mlbuild::trainer::run(argc, argv);
  // libtorch's static destructors would spend a tenth of a second unregistering operators.
  std::fflush(nullptr);
  std::_Exit(status);
}
