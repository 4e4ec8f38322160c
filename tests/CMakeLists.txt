find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

# An executable of GoogleTest cases, which ctest labels with its name.
#
#   add_tests(NAME SOURCES file... LIBRARIES library...)
function(add_tests name)
  cmake_parse_arguments(tests "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${name} ${tests_SOURCES})
  target_link_libraries(${name} PRIVATE ${tests_LIBRARIES} GTest::gtest_main)
  if(NOT SHARDD_SANITIZER)
    target_compile_options(${name} PRIVATE -O1)  # Tests take longer to compile than to run.
  endif()
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
    PROPERTIES LABELS ${name} TIMEOUT 300)
endfunction()

add_subdirectory(fuzz)
add_subdirectory(shardd)
if(SHARDD_INFERENCE)
  add_subdirectory(infer-client)
endif()
