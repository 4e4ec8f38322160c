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
