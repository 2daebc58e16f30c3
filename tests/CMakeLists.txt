find_package(nlohmann_json REQUIRED)

option(MLBUILD_FUZZ "Build only the libFuzzer tests, which need clang" OFF)
if(MLBUILD_FUZZ)
  add_subdirectory(fuzz)
  return()
endif()

find_package(Catch2 REQUIRED)
include(Catch)

# Compiling the tests takes far longer than running them. Under a sanitizer they follow the build type.
add_compile_options($<$<CONFIG:Release>:-O0>)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(mlbuild_test_support STATIC ${support_sources})
target_include_directories(mlbuild_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(mlbuild_test_support PUBLIC Catch2::Catch2WithMain mlbuild_os nlohmann_json::nlohmann_json)
target_compile_definitions(mlbuild_test_support PUBLIC MLBUILD_CATCH_VERSION=${Catch2_VERSION_MAJOR})
target_precompile_headers(mlbuild_test_support PRIVATE ${MLBUILD_COMMON_HEADERS} <support/catch.h>)
set_source_files_properties(support/catch.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON SKIP_UNITY_BUILD_INCLUSION ON)
# Only this file knows where the clone is, so that ccache serves all the others to a second clone.
set_source_files_properties(support/locations.cpp PROPERTIES COMPILE_DEFINITIONS
  "MLBUILD_SOURCE_FOLDER=\"${PROJECT_SOURCE_DIR}\";MLBUILD_COMPILER=\"${CMAKE_CXX_COMPILER}\"")

set(properties TIMEOUT 900)
if(Catch2_VERSION_MAJOR EQUAL 2)
  list(APPEND properties SKIP_REGULAR_EXPRESSION "SKIPPED:")
endif()

# mlbuild_add_tests(NAME sources... [LIBRARIES targets...])
# Makes the program bin/NAME_tests, and a CTest test called "NAME: ..." of each case in it.
function(mlbuild_add_tests name)
  cmake_parse_arguments(PARSE_ARGV 1 given "" "" LIBRARIES)
  string(REGEX REPLACE "^mlbuild_|_tests$" "" group ${name})
  set(program ${name})
  if(NOT program MATCHES "_tests$")
    set(program ${name}_tests)
  endif()
  add_executable(${program} ${given_UNPARSED_ARGUMENTS})
  target_link_libraries(${program} PRIVATE mlbuild_test_support ${given_LIBRARIES})
  catch_discover_tests(${program} TEST_PREFIX "${group}: " PROPERTIES LABELS ${group} ${properties})
endfunction()

function(mlbuild_add_test_folder folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  if(sources)
    mlbuild_add_tests(${folder} ${sources} LIBRARIES ${ARGN})
    target_precompile_headers(${folder}_tests REUSE_FROM mlbuild_test_support)
  endif()
endfunction()

foreach(layer base os graph metrics workspace store environment sandbox worker executors engine)
  mlbuild_add_test_folder(${layer} mlbuild_${layer})
endforeach()
# Only the engine makes an action from a declaration.
mlbuild_add_test_folder(action mlbuild_engine)
# The cache's tests go through all its callers.
mlbuild_add_test_folder(cache mlbuild_adopt)
foreach(layer lineage report apply cli)
  mlbuild_add_test_folder(${layer} mlbuild_cli)
endforeach()

# Root is refused nothing, which hides faults. So a case runs again as an ordinary user, unless it chooses its
# own user, takes long, or is in a file whose subject has nothing to do with permissions.
set(once accept bad_input caching ci declarations errors fetch git hints hub launcher loggers metrics modules
  overrides params plain_command registry scheduling sweep unchanged_packages venvs)
list(JOIN once "|" once)
file(GLOB_RECURSE once_sources CONFIGURE_DEPENDS e2e/*.cpp)
set(twice_sources ${once_sources})
list(FILTER once_sources INCLUDE REGEX "[/_](${once})_test")
list(FILTER twice_sources EXCLUDE REGEX "[/_](${once})_test")
add_library(e2e_twice OBJECT ${twice_sources})
target_link_libraries(e2e_twice PUBLIC mlbuild_test_support)
mlbuild_add_tests(e2e ${once_sources} LIBRARIES e2e_twice)
add_executable(e2e_as_user_tests $<TARGET_OBJECTS:e2e_twice>)
target_link_libraries(e2e_as_user_tests PRIVATE mlbuild_test_support)
catch_discover_tests(e2e_as_user_tests TEST_PREFIX "e2e, not as root: "
  TEST_SPEC "~*ordinary user*" "~*random*" "~*200 moments*"
  PROPERTIES LABELS e2e ${properties} ENVIRONMENT MLBUILD_TEST_AS_USER=1)
foreach(target e2e_twice e2e_tests)
  target_precompile_headers(${target} REUSE_FROM mlbuild_test_support)
endforeach()

set(CMAKE_UNITY_BUILD OFF)
mlbuild_add_test_folder(outside)
mlbuild_add_test_folder(import)
add_subdirectory(packaging)
add_subdirectory(fuzz)

if(MLBUILD_TRAINER AND EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/torch/CMakeLists.txt)
  add_subdirectory(torch)
endif()
