add_layer(grpc_probe_streams grpc_probe SOURCES bare_stream.cc tile_check.cc tile_pull.cc
  PUBLIC shardd_base PRIVATE shardd_client gRPC::grpc++)
add_executable(grpc-probe grpc_probe/main.cc)
target_link_libraries(grpc-probe PRIVATE grpc_probe_streams shardd_command_line)
