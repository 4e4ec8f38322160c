# Defines the target `libtorch`. TorchConfig.cmake is not used: for a CUDA build it demands a whole
# CUDA toolkit, though nothing here is compiled by nvcc.

# PyTorch's own advice is to put its share/cmake folder in CMAKE_PREFIX_PATH.
list(TRANSFORM CMAKE_PREFIX_PATH APPEND /../.. OUTPUT_VARIABLE above_prefixes)
set(torch_prefixes)
foreach(prefix above IN ZIP_LISTS CMAKE_PREFIX_PATH above_prefixes)
  list(APPEND torch_prefixes ${prefix} ${above})
endforeach()
find_path(TORCH_ROOT lib/libtorch_cpu.so HINTS ${torch_prefixes} ENV CONDA_PREFIX
  NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH REQUIRED)
file(REAL_PATH ${TORCH_ROOT} torch_root)

add_library(libtorch INTERFACE)
target_include_directories(libtorch SYSTEM INTERFACE ${torch_root}/include)
target_link_libraries(libtorch INTERFACE ${torch_root}/lib/libtorch_cpu.so ${torch_root}/lib/libc10.so)

# If that libtorch has CUDA, this also defines `libtorch_cuda`. The runtime is looked for where pip
# and conda put it beside PyTorch, and then in an installed toolkit.
if(EXISTS ${torch_root}/lib/libtorch_cuda.so)
  set(cuda_places ${torch_root}/../nvidia/cu13 ${torch_root}/../nvidia/cuda_runtime
    ${torch_root}/targets/x86_64-linux ${CUDAToolkit_ROOT} $ENV{CUDA_HOME} /usr/local/cuda)
  set(search HINTS ${cuda_places} NO_CMAKE_FIND_ROOT_PATH REQUIRED)
  find_path(CUDA_RUNTIME_HEADERS cuda_runtime_api.h PATH_SUFFIXES include ${search})
  find_path(CUDA_COMPILER_HEADERS crt/host_defines.h PATH_SUFFIXES include ${search})
  find_library(CUDA_RUNTIME NAMES libcudart.so.13 libcudart.so.12 NAMES_PER_DIR
    PATH_SUFFIXES lib lib64 ${search})

  add_library(libtorch_cuda INTERFACE)
  target_include_directories(libtorch_cuda SYSTEM INTERFACE ${CUDA_RUNTIME_HEADERS} ${CUDA_COMPILER_HEADERS})
  # Nothing names a symbol of libtorch_cuda: its kernels register themselves when it is loaded.
  target_link_libraries(libtorch_cuda INTERFACE
    -Wl,--push-state,--no-as-needed ${torch_root}/lib/libtorch_cuda.so -Wl,--pop-state
    ${torch_root}/lib/libc10_cuda.so ${CUDA_RUNTIME})
endif()
