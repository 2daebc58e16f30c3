# Writes lib/mlbuild/trainer.json, by which mlbuild's cache keys know this trainer.
#
# The file must never describe other binaries than those beside it. So it is removed before anything is
# linked, and written after everything is, provided that the sources did not change in between.

# Sets `result` to what tells this build of a library from others, wherever it is installed.
function(identify_library result library conda_package)
  get_filename_component(folder "${library}" DIRECTORY)
  file(GLOB records "${folder}/../conda-meta/${conda_package}-[0-9]*.json")
  file(REAL_PATH "${library}" file)
  if(records)
    get_filename_component(identity "${records}" NAME_WLE)
    set(ledgers "${folder}/../conda-meta/history")
  else()
    get_filename_component(name "${file}" NAME)
    file(SHA256 "${file}" digest)
    string(SUBSTRING "${digest}" 0 16 digest)
    set(identity "${name}-${digest}")
    set(ledgers /var/lib/dpkg/status /etc/alternatives)
  endif()
  # An installer may give a new library an old time, so its own records also prompt a fresh look.
  foreach(watched "${file}" ${ledgers})
    if(EXISTS "${watched}")
      file(REAL_PATH "${watched}" watched)
      set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${watched}")
    endif()
  endforeach()
  set(${result} "${identity}" PARENT_SCOPE)
endfunction()

set(needed "")
if(NOT MLBUILD_PYTORCH)
  identify_library(libtorch_identity "${LIBTORCH_CPU_LIBRARY}" libtorch)
  set(needed "${LIBTORCH_CPU_LIBRARY}" "${CMAKE_CXX_COMPILER}")
endif()

string(TOUPPER "${CMAKE_BUILD_TYPE}" build_type)
set(flags "${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_${build_type}}")
# Warnings and paths do not change what the code computes.
string(REGEX REPLACE "(^| )(-W[^ ]*|-isystem +[^ ]+|[^ ]*/[^ ]*)" "" flags "${flags}")
string(REGEX REPLACE "[\"\\;]" "" flags "${flags}")
string(STRIP "${flags}" flags)
set(toolchain
  "${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION} ${CMAKE_SYSTEM_PROCESSOR} ${CMAKE_BUILD_TYPE} ${flags}"
  "fmt-${fmt_VERSION}" "nlohmann_json-${nlohmann_json_VERSION}" "re2-${TRAINER_RE2_VERSION}"
  "utf8proc-${TRAINER_UTF8PROC_VERSION}")

# The decoders, and the libraries that do libtorch's arithmetic where it does not contain them.
foreach(pair jpeg:libjpeg-turbo png:libpng mkl_core:mkl blas:libblas sleef:sleef dnnl:onednn cudnn:libcudnn
             cublas:libcublas)
  string(REPLACE ":" ";" pair "${pair}")
  list(GET pair 0 name)
  list(GET pair 1 package)
  file(GLOB found "${libtorch_folder}/lib${name}.so.[0-9]*")
  if(NOT found AND name MATCHES "^(jpeg|png)$")
    string(TOUPPER "${name}" upper)
    set(found "${${upper}_LIBRARY_RELEASE}")
  endif()
  if(found)
    list(GET found 0 library)
    identify_library(identity "${library}" ${package})
    list(APPEND toolchain "${identity}")
  endif()
endforeach()
list(JOIN toolchain ", " toolchain)

# The installation prefixes that the trainer loads libraries from, or compiles a module with.
set(folders "")
foreach(file ${needed} "${JPEG_LIBRARY_RELEASE}" "${PNG_LIBRARY_RELEASE}"
             "${LibArchive_LIBRARY}" "${TRAINER_RE2_LIBDIR}/libre2.so" "${TRAINER_UTF8PROC_LIBDIR}/libutf8proc.so"
             "${TRAINER_ICONV_LIBRARY}")
  string(REGEX REPLACE "/(bin|lib|lib64)(/[^/]*-linux-[^/]*)?/[^/]+$" "" prefix "${file}")
  if(IS_DIRECTORY "${prefix}" AND NOT prefix MATCHES "^/usr(/|$)")
    list(APPEND folders "\"${prefix}\"")
  endif()
endforeach()
list(REMOVE_DUPLICATES folders)
list(JOIN folders ", " folders)

set(identity_file "${runtime_folder}/trainer.json")
set(identity_template "${CMAKE_CURRENT_BINARY_DIR}/trainer.json.in")
set(identity_draft "${CMAKE_CURRENT_BINARY_DIR}/trainer.json.draft")
set(sources "@sources@")
file(CONFIGURE OUTPUT "${identity_template}" @ONLY CONTENT [[{
  "sources": "@sources@",
  "libtorch": "@libtorch_identity@",
  "toolchain": "@toolchain@",
  "pytorch": "@pytorch_release@",
  "cuda": @libtorch_has_cuda@,
  "folders": [@folders@]
}
]])

file(GLOB_RECURSE all_sources CONFIGURE_DEPENDS *.cpp *.h *.in *.cmake CMakeLists.txt ../formats/*)
cmake_path(GET CMAKE_CURRENT_SOURCE_DIR PARENT_PATH source_root)
set(write_identity "${CMAKE_COMMAND}" "-DSOURCES=${source_root}" "-DTEMPLATE=${identity_template}"
  "-DDRAFT=${identity_draft}" "-DRESULT=${identity_file}")
set(identity_script "${CMAKE_CURRENT_LIST_DIR}/write_identity.cmake")

add_custom_command(OUTPUT "${identity_draft}"
  COMMAND ${write_identity} -DSTAGE=draft -P "${identity_script}"
  DEPENDS ${all_sources} "${identity_template}"
  COMMENT "Taking the digest of the trainer's sources" VERBATIM)
add_custom_target(mlbuild_torch_draft DEPENDS "${identity_draft}")
add_dependencies(mlbuild_trainer mlbuild_torch_draft)

foreach(target mlbuild_torch_backend mlbuild-torch)
  add_dependencies(${target} mlbuild_torch_draft)
  add_custom_command(TARGET ${target} PRE_LINK COMMAND "${CMAKE_COMMAND}" -E rm -f "${identity_file}" VERBATIM)
endforeach()

# The program links last, and again whenever the draft or the backend changes, so that building it alone
# leaves a complete trainer.
set_property(TARGET mlbuild-torch APPEND PROPERTY
  LINK_DEPENDS "${identity_draft}" "$<TARGET_FILE:mlbuild_torch_backend>")
add_custom_command(TARGET mlbuild-torch POST_BUILD
  COMMAND ${write_identity} -DSTAGE=publish -P "${identity_script}"
  BYPRODUCTS "${identity_file}" VERBATIM)
