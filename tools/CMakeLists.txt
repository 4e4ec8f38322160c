add_layer(shardctl_commands shardctl SOURCES import.cc list.cc show.cc status.cc summary.cc
  PUBLIC shardd_client_flags)
add_executable(shardctl shardctl/main.cc)
target_link_libraries(shardctl PRIVATE shardctl_commands)
install(TARGETS shardctl)

if(SHARDD_TESTS AND NOT SHARDD_SANITIZER)
  add_subdirectory(bench)
endif()
