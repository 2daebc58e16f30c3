# The trainer's reader of .pt2 files needs no libtorch, so it is here in builds without the trainer too.
find_package(fmt REQUIRED)
find_package(LibArchive REQUIRED)
file(GLOB archive_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/torch/graph/*.cpp)
add_library(mlbuild_archive_reader STATIC ${archive_sources})
target_include_directories(mlbuild_archive_reader PUBLIC ${PROJECT_SOURCE_DIR}/src/torch)
target_link_libraries(mlbuild_archive_reader PUBLIC mlbuild_base LibArchive::LibArchive)

if(NOT MLBUILD_FUZZ)
  mlbuild_add_tests(fuzz mutations_test.cpp parsers.cpp LIBRARIES mlbuild_workspace mlbuild_archive_reader)
  # Never linked here. It is compiled so that it is linted, and does not rot.
  add_library(mlbuild_fuzzer OBJECT libfuzzer_entry.cpp)
  target_link_libraries(mlbuild_fuzzer PRIVATE mlbuild_test_support)
  return()
endif()

# Only the parsers, so that the rest of the engine need not compile with this clang.
add_executable(mlbuild_fuzzer libfuzzer_entry.cpp parsers.cpp ${PROJECT_SOURCE_DIR}/src/workspace/glob.cpp)
target_include_directories(mlbuild_fuzzer PRIVATE ..)
target_link_libraries(mlbuild_fuzzer PRIVATE mlbuild_metrics mlbuild_archive_reader)
target_link_options(mlbuild_fuzzer PRIVATE -fsanitize=fuzzer)

set(MLBUILD_FUZZ_SECONDS 60 CACHE STRING "How long to fuzz each parser")
file(STRINGS parsers.cpp definitions REGEX "^void fuzz_")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS parsers.cpp)
foreach(definition ${definitions})
  string(REGEX REPLACE "^void fuzz_([a-z_]+).*" "\\1" parser "${definition}")
  add_test(NAME "fuzz: ${parser}"
    COMMAND mlbuild_fuzzer -max_total_time=${MLBUILD_FUZZ_SECONDS} -timeout=10 corpus/${parser})
  set_tests_properties("fuzz: ${parser}" PROPERTIES ENVIRONMENT MLBUILD_FUZZ_PARSER=${parser})
endforeach()
