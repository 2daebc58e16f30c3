# Defines the target mlbuild_libtorch, and libtorch_includes, libtorch_libraries and libtorch_has_cuda.
#
# libtorch's own CMake package demands the CUDA toolkit for a CUDA build. The trainer has no CUDA code of
# its own, so the headers and the libraries are enough.
#
# With MLBUILD_PYTORCH, the folder of an installed torch package, it also defines pytorch_release. That trainer
# runs on any installation of the same release, which mlbuild finds for it.
if(MLBUILD_PYTORCH)
  set(LIBTORCH_INCLUDE_DIR "${MLBUILD_PYTORCH}/include")
  set(LIBTORCH_CPU_LIBRARY "${MLBUILD_PYTORCH}/lib/libtorch_cpu.so")
  file(STRINGS "${MLBUILD_PYTORCH}/version.py" line REGEX "^__version__")
  string(REGEX MATCH "[0-9][^+'\"]*" pytorch_release "${line}")
endif()
find_path(LIBTORCH_INCLUDE_DIR ATen/ATen.h REQUIRED)
find_library(LIBTORCH_CPU_LIBRARY torch_cpu REQUIRED)
get_filename_component(libtorch_folder "${LIBTORCH_CPU_LIBRARY}" DIRECTORY)

set(libtorch_includes "${LIBTORCH_INCLUDE_DIR}" "${LIBTORCH_INCLUDE_DIR}/torch/csrc/api/include")
set(libtorch_libraries "${LIBTORCH_CPU_LIBRARY}" "${libtorch_folder}/libc10.so")

add_library(mlbuild_libtorch INTERFACE)
target_include_directories(mlbuild_libtorch SYSTEM INTERFACE ${libtorch_includes})
target_link_libraries(mlbuild_libtorch INTERFACE ${libtorch_libraries})

set(libtorch_has_cuda false)
if(NOT MLBUILD_PYTORCH AND EXISTS "${libtorch_folder}/libtorch_cuda.so")
  set(libtorch_has_cuda true)
  # Nothing calls this library by name: loading it registers the CUDA kernels.
  target_link_libraries(mlbuild_libtorch INTERFACE
    -Wl,--push-state,--no-as-needed "${libtorch_folder}/libtorch_cuda.so" -Wl,--pop-state
    "${libtorch_folder}/libc10_cuda.so")
endif()

# CUDA graphs need libtorch 2.10 and the headers of CUDA's runtime. Without them, training is only slower.
set(accelerator_header "${LIBTORCH_INCLUDE_DIR}/ATen/DeviceAccelerator.h")
if(EXISTS "${accelerator_header}")
  file(STRINGS "${accelerator_header}" has_memory_info REGEX getMemoryInfo)
endif()
find_path(CUDA_RUNTIME_INCLUDE_DIR crt/host_defines.h
  PATHS /usr/local/cuda PATH_SUFFIXES include targets/x86_64-linux/include)
if(EXISTS "${libtorch_folder}/libtorch_cuda.so" AND has_memory_info AND CUDA_RUNTIME_INCLUDE_DIR)
  target_include_directories(mlbuild_libtorch SYSTEM INTERFACE "${CUDA_RUNTIME_INCLUDE_DIR}")
  target_compile_definitions(mlbuild_libtorch INTERFACE MLBUILD_CUDA_GRAPHS)
endif()
