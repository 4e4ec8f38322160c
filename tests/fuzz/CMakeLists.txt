# Only `python -m tests.fuzz` links these to libFuzzer. Other builds compile them, so they cannot rot.
function(add_fuzzer name library)
  if(SHARDD_SANITIZER MATCHES fuzzer)
    add_executable(${name} ${name}.cc)
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(${name} OBJECT ${name}.cc)
  endif()
  target_link_libraries(${name} PRIVATE ${library})
endfunction()

add_fuzzer(safetensors_fuzzer shardd_format)
add_fuzzer(manifest_fuzzer shardd_format)
add_fuzzer(pickle_fuzzer shardd_checkpoint)
add_fuzzer(zip_fuzzer shardd_checkpoint)

add_executable(manifest_seed manifest_seed.cc)
target_link_libraries(manifest_seed PRIVATE shardd_format)
