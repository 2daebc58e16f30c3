cmake_minimum_required(VERSION 3.25)
project(mlbuild VERSION 0.1.0 LANGUAGES CXX)

option(MLBUILD_TRAINER "Build mlbuild-torch, which needs libtorch" ON)
option(MLBUILD_TESTS "Build the tests, which need Catch2" OFF)
option(MLBUILD_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
# Installed programs still find the libraries that are outside the system's folders, such as libtorch.
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers $<$<BOOL:${MLBUILD_WERROR}>:-Werror>)
# conda-forge's libraries need the newer C++ runtime that is installed beside them, not the compiler's own.
add_link_options(-Wl,--allow-shlib-undefined)

# Most files need these, so they are precompiled: once for the engine, and once for the tests.
set(MLBUILD_COMMON_HEADERS
  <algorithm> <functional> <future> <map> <memory> <mutex> <optional> <set> <span> <string> <unordered_map>
  <unordered_set> <vector> <fmt/format.h>)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # ccache needs the first. With a precompiled header, GCC 13 sees overflows in std::string that cannot happen.
  add_compile_options(-fpch-preprocess -Wno-array-bounds -Wno-stringop-overread)
endif()

add_subdirectory(src)
# With CMAKE_UNITY_BUILD, each layer is compiled in one piece. These files have a private name that another one has too.
set(apart adopt/writes cache/hit_record cli/commands/data cli/commands/import cli/commands/model
  environment/declared/environments environment/declared/images environment/declared/recipe_files
  environment/declared/uv_lock executors/slurm/slurm executors/ssh/ssh import/dvc os/net/http sandbox/workspace_trace
  workspace/declarations/environment_declaration workspace/params/params_format workspace/settings/lockfile
  workspace/settings/settings_file workspace/toml_file workspace/toml_library)
list(APPEND apart formats/csv formats/mapped_file formats/safetensors) # The trainer has these too, and its tests link both.
list(TRANSFORM apart REPLACE ".+" "src/\\0.cpp")
set_source_files_properties(${apart} DIRECTORY src PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

if(MLBUILD_TRAINER)
  block()
    set(CMAKE_UNITY_BUILD OFF) # Only a few of its files may include libtorch.
    add_subdirectory(src/torch)
  endblock()
endif()
add_subdirectory(src/packaging)
if(MLBUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
