find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(Iconv REQUIRED)
find_package(nlohmann_json REQUIRED)
find_path(XXHASH_INCLUDE xxhash.h REQUIRED)
find_path(TOML_INCLUDE toml++/toml.h REQUIRED)
find_path(CLI11_INCLUDE CLI/CLI.hpp REQUIRED)
find_library(SQLITE_LIBRARY sqlite3 REQUIRED)
find_library(YAML_LIBRARY yaml-cpp REQUIRED)
find_path(YAML_INCLUDE yaml-cpp/parser.h REQUIRED)
find_library(RE2_LIBRARY re2 REQUIRED)
find_path(RE2_INCLUDE re2/re2.h REQUIRED)

# One library for each folder. It links only the layers that it may include.
function(mlbuild_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/(main|re2/module|http/module|preload/[^/]*)\\.cpp$")
  add_library(mlbuild_${name} STATIC ${sources})
  target_include_directories(mlbuild_${name} PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(mlbuild_${name} PUBLIC ${ARGN})
  # -O3 takes longer to compile and makes the engine no faster.
  target_compile_options(mlbuild_${name} PRIVATE $<$<CONFIG:Release>:-O2>)
  if(name STREQUAL "base")
    target_precompile_headers(mlbuild_base PRIVATE ${MLBUILD_COMMON_HEADERS})
  else()
    target_precompile_headers(mlbuild_${name} REUSE_FROM mlbuild_base)
  endif()
endfunction()

# Gives a layer the headers and the run-time name of a library that it loads on demand.
function(mlbuild_load_on_demand layer name header)
  string(TOUPPER ${name} upper)
  find_library(${upper}_LIBRARY ${name} REQUIRED)
  find_path(${upper}_INCLUDE ${header} REQUIRED)
  execute_process(COMMAND ${CMAKE_OBJDUMP} -p ${${upper}_LIBRARY} OUTPUT_VARIABLE headers)
  if(NOT headers MATCHES "SONAME +([^\n]+)")
    message(FATAL_ERROR "${${upper}_LIBRARY} is not a shared library")
  endif()
  cmake_path(REPLACE_FILENAME ${upper}_LIBRARY ${CMAKE_MATCH_1} OUTPUT_VARIABLE path)
  target_compile_definitions(mlbuild_${layer} PRIVATE MLBUILD_LIB${upper}="${path}")
  target_include_directories(mlbuild_${layer} SYSTEM PRIVATE ${${upper}_INCLUDE})
  set_property(GLOBAL APPEND PROPERTY MLBUILD_ON_DEMAND ${path})
endfunction()

mlbuild_layer(base fmt::fmt nlohmann_json::nlohmann_json Threads::Threads ${YAML_LIBRARY})
target_sources(mlbuild_base PRIVATE formats/csv.cpp formats/mapped_file.cpp formats/safetensors.cpp)
target_include_directories(mlbuild_base SYSTEM PRIVATE ${XXHASH_INCLUDE} ${YAML_INCLUDE})
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  set_source_files_properties(base/digest_avx2.cpp PROPERTIES COMPILE_OPTIONS -mavx2 SKIP_PRECOMPILE_HEADERS ON)
endif()

# Compiled apart from the other libraries' headers. conda has GNU's iconv.h among them, which would hide the C
# library's and add a library to load at every start.
add_library(mlbuild_charset OBJECT formats/charset.cpp)
target_include_directories(mlbuild_charset PRIVATE .)
target_link_libraries(mlbuild_charset PRIVATE Iconv::Iconv)
target_link_libraries(mlbuild_base PRIVATE mlbuild_charset)

mlbuild_layer(os mlbuild_base ${SQLITE_LIBRARY} ${CMAKE_DL_LIBS})
mlbuild_load_on_demand(os curl curl/curl.h)
mlbuild_load_on_demand(os archive archive.h)
mlbuild_load_on_demand(os crypto openssl/evp.h)

mlbuild_layer(graph mlbuild_base)
mlbuild_layer(action mlbuild_graph)

mlbuild_layer(metrics mlbuild_action mlbuild_os)
add_library(mlbuild-re2 MODULE metrics/re2/module.cpp)
target_include_directories(mlbuild-re2 PRIVATE .)
target_include_directories(mlbuild-re2 SYSTEM PRIVATE ${RE2_INCLUDE})
target_link_libraries(mlbuild-re2 PRIVATE ${RE2_LIBRARY})
set_target_properties(mlbuild-re2 PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib/mlbuild)
add_dependencies(mlbuild_metrics mlbuild-re2)

mlbuild_layer(workspace mlbuild_metrics)
target_include_directories(mlbuild_workspace SYSTEM PRIVATE ${TOML_INCLUDE})
mlbuild_load_on_demand(workspace git2 git2.h)

mlbuild_layer(store mlbuild_workspace)
mlbuild_layer(data mlbuild_store)
mlbuild_layer(environment mlbuild_store)
mlbuild_layer(execution mlbuild_environment)
mlbuild_layer(cache mlbuild_execution)
mlbuild_layer(sandbox mlbuild_environment)
mlbuild_load_on_demand(sandbox seccomp seccomp.h)

# The program carries this library, and writes it into a step's root.
add_library(mlbuild-unwatched-open MODULE sandbox/preload/unwatched_open.cpp)
target_include_directories(mlbuild-unwatched-open PRIVATE .)
target_compile_options(mlbuild-unwatched-open PRIVATE
  -fno-sanitize=all -fno-exceptions -fno-stack-protector -fno-delete-null-pointer-checks)
target_link_options(mlbuild-unwatched-open PRIVATE -fno-sanitize=all -nostdlib -s)
set(preloaded ${CMAKE_CURRENT_BINARY_DIR}/libmlbuild-unwatched-open.so)
set_source_files_properties(sandbox/mounted_folders.cpp PROPERTIES
  COMPILE_DEFINITIONS MLBUILD_PRELOADED_LIBRARY="${preloaded}" OBJECT_DEPENDS ${preloaded})
set_target_properties(mlbuild-unwatched-open PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR} SKIP_BUILD_RPATH ON)
add_dependencies(mlbuild_sandbox mlbuild-unwatched-open)

mlbuild_layer(worker mlbuild_cache mlbuild_sandbox)
mlbuild_layer(executors mlbuild_worker)

# The program carries this one too, and a pod starts with it. It may need no library but the C library.
find_library(STATIC_ZLIB libz.a REQUIRED)
find_path(ZLIB_HEADER zlib.h REQUIRED)
add_executable(mlbuild-unpacker executors/kubernetes/unpacker/main.cpp)
target_include_directories(mlbuild-unpacker SYSTEM PRIVATE ${ZLIB_HEADER})
target_compile_options(mlbuild-unpacker PRIVATE -fno-sanitize=all -fno-exceptions)
target_link_options(mlbuild-unpacker PRIVATE -fno-sanitize=all -static-libstdc++ -static-libgcc -s LINKER:--as-needed)
target_link_libraries(mlbuild-unpacker PRIVATE ${STATIC_ZLIB})
set_target_properties(mlbuild-unpacker PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(unpacker ${CMAKE_CURRENT_BINARY_DIR}/mlbuild-unpacker)
set_source_files_properties(executors/kubernetes/kubernetes_program.cpp PROPERTIES
  COMPILE_DEFINITIONS MLBUILD_UNPACKER="${unpacker}" OBJECT_DEPENDS ${unpacker})
add_dependencies(mlbuild_executors mlbuild-unpacker)

mlbuild_layer(engine mlbuild_executors mlbuild_data)
mlbuild_layer(lineage mlbuild_action mlbuild_os)

mlbuild_layer(report mlbuild_lineage nlohmann_json::nlohmann_json)
mlbuild_load_on_demand(report git2 git2.h)

mlbuild_layer(import mlbuild_action mlbuild_os)

mlbuild_layer(adopt mlbuild_engine mlbuild_import)

mlbuild_layer(apply mlbuild_engine mlbuild_lineage)
target_include_directories(mlbuild_apply SYSTEM PRIVATE ${TOML_INCLUDE} ${YAML_INCLUDE})

mlbuild_layer(registry mlbuild_cache mlbuild_data mlbuild_lineage)
target_include_directories(mlbuild_registry SYSTEM PRIVATE ${TOML_INCLUDE})

mlbuild_layer(team mlbuild_cache mlbuild_lineage)

mlbuild_layer(ui mlbuild_registry mlbuild_engine mlbuild_report)
find_path(HTTPLIB_INCLUDE httplib.h REQUIRED)
add_library(mlbuild-http MODULE ui/http/module.cpp)
target_include_directories(mlbuild-http PRIVATE .)
target_include_directories(mlbuild-http SYSTEM PRIVATE ${HTTPLIB_INCLUDE})
target_link_libraries(mlbuild-http PRIVATE Threads::Threads)
target_compile_options(mlbuild-http PRIVATE $<$<CONFIG:Release>:-O1>)
# Debian splits it into a header and a library, which must be given the same definitions.
find_library(HTTPLIB_LIBRARY cpp-httplib PATHS ${HTTPLIB_INCLUDE}/../lib PATH_SUFFIXES ${CMAKE_LIBRARY_ARCHITECTURE} NO_DEFAULT_PATH)
if(HTTPLIB_LIBRARY)
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(HTTPLIB_SPLIT REQUIRED IMPORTED_TARGET cpp-httplib)
  target_link_libraries(mlbuild-http PRIVATE PkgConfig::HTTPLIB_SPLIT)
endif()
set_target_properties(mlbuild-http PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib/mlbuild)
add_dependencies(mlbuild_ui mlbuild-http)

mlbuild_layer(cli mlbuild_ui mlbuild_team mlbuild_adopt mlbuild_apply)
target_include_directories(mlbuild_cli SYSTEM PRIVATE ${CLI11_INCLUDE})
set_source_files_properties(cli/arguments.cpp executors/remote/protocol.cpp registry/cyclonedx.cpp registry/provenance.cpp PROPERTIES COMPILE_DEFINITIONS MLBUILD_VERSION="${PROJECT_VERSION}")

# Compiles text files into a layer, as the list `variable` that base/embedded_file.h describes.
function(mlbuild_embed layer variable)
  set(entries "")
  foreach(path ${ARGN})
    cmake_path(GET path FILENAME name)
    file(READ ${path} text)
    string(APPEND entries "    {\"${name}\", R\"embedded(${text})embedded\"},\n")
  endforeach()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
  configure_file(base/embedded_file.cpp.in ${variable}.cpp @ONLY)
  target_sources(mlbuild_${layer} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${variable}.cpp)
endfunction()

file(GLOB rule_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/rules/*.toml)
mlbuild_embed(workspace builtin_rule_files ${rule_files})
mlbuild_embed(workspace builtin_rule_scripts ${PROJECT_SOURCE_DIR}/rules/python_function.py
  ${PROJECT_SOURCE_DIR}/rules/python_network.py ${PROJECT_SOURCE_DIR}/rules/notebook.py)
file(GLOB curated_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/rules/environments/*.yml)
mlbuild_embed(environment curated_environment_files ${curated_files})
mlbuild_embed(worker python_hook_files ${CMAKE_CURRENT_SOURCE_DIR}/worker/python/sitecustomize.py
  ${CMAKE_CURRENT_SOURCE_DIR}/worker/python/_mlbuild_code.py ${CMAKE_CURRENT_SOURCE_DIR}/worker/python/_mlbuild_lookups.py
  ${CMAKE_CURRENT_SOURCE_DIR}/worker/python/_mlbuild_hydra.py ${CMAKE_CURRENT_SOURCE_DIR}/worker/python/_mlbuild_network.py)
mlbuild_embed(cache python_outline_files ${CMAKE_CURRENT_SOURCE_DIR}/cache/python/python_outline.py)
file(GLOB page_files CONFIGURE_DEPENDS report/page/*)
mlbuild_embed(report report_page_files ${page_files})
file(GLOB loader_files CONFIGURE_DEPENDS registry/mlflow_loader/*.py)
mlbuild_embed(registry mlflow_loader_files ${loader_files})
file(GLOB completion_files CONFIGURE_DEPENDS packaging/shells/*)
mlbuild_embed(cli completion_files ${completion_files})
mlbuild_embed(cli manual_files ${CMAKE_CURRENT_SOURCE_DIR}/packaging/mlbuild.1)
file(GLOB fashion_files CONFIGURE_DEPENDS packaging/fashion/*.toml)
mlbuild_embed(cli fashion_example_files ${fashion_files})
mlbuild_embed(cli first_example_files ${PROJECT_SOURCE_DIR}/examples/first/points.csv
  ${PROJECT_SOURCE_DIR}/examples/first/train.py)

add_executable(mlbuild cli/main.cpp)
target_link_libraries(mlbuild PRIVATE mlbuild_cli)

# A copy that is sent to another machine has its libraries in lib/mlbuild. Unlike RUNPATH, RPATH also serves the
# libraries that those need.
get_property(on_demand GLOBAL PROPERTY MLBUILD_ON_DEMAND)
list(JOIN on_demand ":" on_demand)
set_source_files_properties(executors/remote/program_copy.cpp PROPERTIES COMPILE_DEFINITIONS MLBUILD_ON_DEMAND="${on_demand}")
# A path for the build alone would get an empty entry from CMake, and the loader would search the working folder.
set_target_properties(mlbuild PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN/../lib/mlbuild)
foreach(target mlbuild mlbuild-re2 mlbuild-http)
  target_link_options(${target} PRIVATE LINKER:--disable-new-dtags)
endforeach()
