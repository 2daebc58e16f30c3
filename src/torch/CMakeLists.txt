# The trainer. This file also works by itself: cmake -S src/torch -B DIR -DCMAKE_PREFIX_PATH=LIBTORCH
cmake_minimum_required(VERSION 3.22)
project(mlbuild_torch LANGUAGES C CXX)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
add_compile_options(-Wall -Wextra)

find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(JPEG REQUIRED)
find_package(LibArchive REQUIRED)
find_package(PNG REQUIRED)
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(TRAINER_RE2 REQUIRED IMPORTED_TARGET re2)
pkg_check_modules(TRAINER_UTF8PROC REQUIRED IMPORTED_TARGET libutf8proc)
# iconv is in the C library. Where GNU's is installed too, as by conda, its header hides that one.
find_library(TRAINER_ICONV_LIBRARY iconv)
find_path(BEAST_INCLUDE boost/beast/http/parser.hpp REQUIRED)
include(cmake/libtorch.cmake)

set(runtime_folder "${CMAKE_BINARY_DIR}/lib/mlbuild")

# All that needs no libtorch. Outside this folder, the trainer may use only ../formats: its identity covers no more.
file(GLOB core_sources CONFIGURE_DEPENDS step/*.cpp data/*.cpp table/*.cpp image/*.cpp model/*.cpp
  graph/*.cpp  ../formats/*.cpp)
add_library(mlbuild_trainer STATIC ${core_sources})
target_include_directories(mlbuild_trainer PUBLIC . ..)
target_link_libraries(mlbuild_trainer
  PUBLIC fmt::fmt nlohmann_json::nlohmann_json PkgConfig::TRAINER_RE2
  PRIVATE JPEG::JPEG LibArchive::LibArchive PNG::PNG PkgConfig::TRAINER_UTF8PROC Threads::Threads ZLIB::ZLIB
          ${CMAKE_DL_LIBS})
if(TRAINER_ICONV_LIBRARY)
  target_link_libraries(mlbuild_trainer PRIVATE ${TRAINER_ICONV_LIBRARY})
endif()
# conda's libraries are built against its run-time libstdc++, which is newer than the compiler's own.
target_link_options(mlbuild_trainer INTERFACE -Wl,--allow-shlib-undefined)

file(GLOB backend_sources CONFIGURE_DEPENDS backend/*.cpp)
add_library(mlbuild_torch_backend MODULE ${backend_sources})
target_include_directories(mlbuild_torch_backend PRIVATE . .. include)
target_link_libraries(mlbuild_torch_backend
  PRIVATE mlbuild_libtorch fmt::fmt nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
set_target_properties(mlbuild_torch_backend PROPERTIES
  OUTPUT_NAME mlbuild-torch
  LIBRARY_OUTPUT_DIRECTORY "${runtime_folder}")

file(GLOB command_sources CONFIGURE_DEPENDS commands/*.cpp serve/*.cpp)
add_executable(mlbuild-torch main.cpp ${command_sources})
target_link_libraries(mlbuild-torch PRIVATE mlbuild_trainer CLI11::CLI11 Threads::Threads)
target_include_directories(mlbuild-torch SYSTEM PRIVATE ${BEAST_INCLUDE})
set_target_properties(mlbuild-torch PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/bin")
add_dependencies(mlbuild-torch mlbuild_torch_backend)

# torch_module compiles the user's network as the backend was compiled.
configure_file(cmake/module_toolchain.h.in generated/module_toolchain.h @ONLY)
target_include_directories(mlbuild-torch PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/generated")
configure_file(include/mlbuild/network.h "${runtime_folder}/include/mlbuild/network.h" COPYONLY)

include(cmake/identity.cmake)

if(MLBUILD_PYTORCH)
  # PyTorch's headers include a fmt of their own, which may hide that of the library.
  target_compile_definitions(mlbuild_torch_backend PRIVATE FMT_HEADER_ONLY)
  # The program has loaded all that it needs, and this PyTorch may be only the build's.
  set_target_properties(mlbuild_torch_backend PROPERTIES INSTALL_RPATH_USE_LINK_PATH OFF)
endif()
install(TARGETS mlbuild-torch DESTINATION bin COMPONENT trainer)
install(TARGETS mlbuild_torch_backend DESTINATION lib/mlbuild COMPONENT trainer)
install(FILES "${identity_file}" DESTINATION lib/mlbuild COMPONENT trainer)
# torch_module's sandbox sees only lib/mlbuild. The other copy is for editors and the user's own builds.
foreach(folder lib/mlbuild/include include)
  install(DIRECTORY include/ DESTINATION ${folder} COMPONENT trainer)
endforeach()
