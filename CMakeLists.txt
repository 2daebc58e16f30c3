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

add_subdirectory(src)
if(MLBUILD_TRAINER)
  add_subdirectory(src/torch)
endif()
add_subdirectory(src/packaging)
if(MLBUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
