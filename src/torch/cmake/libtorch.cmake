# Defines the target mlbuild_libtorch, and libtorch_includes, libtorch_libraries and libtorch_has_cuda.
#
# libtorch's own CMake package demands the CUDA toolkit for a CUDA build. The trainer has no CUDA code of
# its own, so the headers and the libraries are enough.
find_path(LIBTORCH_INCLUDE_DIR ATen/ATen.h REQUIRED)
find_library(LIBTORCH_CPU_LIBRARY torch_cpu REQUIRED)
get_filename_component(libtorch_folder "${LIBTORCH_CPU_LIBRARY}" DIRECTORY)

set(libtorch_includes "${LIBTORCH_INCLUDE_DIR}" "${LIBTORCH_INCLUDE_DIR}/torch/csrc/api/include")
set(libtorch_libraries "${LIBTORCH_CPU_LIBRARY}" "${libtorch_folder}/libc10.so")

add_library(mlbuild_libtorch INTERFACE)
target_include_directories(mlbuild_libtorch SYSTEM INTERFACE ${libtorch_includes})
target_link_libraries(mlbuild_libtorch INTERFACE ${libtorch_libraries})

set(libtorch_has_cuda false)
if(EXISTS "${libtorch_folder}/libtorch_cuda.so")
  set(libtorch_has_cuda true)
  # Nothing calls this library by name: loading it registers the CUDA kernels.
  target_link_libraries(mlbuild_libtorch INTERFACE
    -Wl,--push-state,--no-as-needed "${libtorch_folder}/libtorch_cuda.so" -Wl,--pop-state)
endif()
