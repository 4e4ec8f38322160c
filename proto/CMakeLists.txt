find_package(Protobuf CONFIG REQUIRED GLOBAL)
find_package(gRPC CONFIG REQUIRED GLOBAL)

set(generated ${PROJECT_BINARY_DIR}/generated)
set(protos manifest.proto move.proto store.proto node.proto read.proto daemon.proto health.proto)
list(TRANSFORM protos PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/ OUTPUT_VARIABLE inputs)
list(TRANSFORM protos REPLACE "(.+)\\.proto" "${generated}/proto/\\1.pb.cc" OUTPUT_VARIABLE messages)
set(stubs ${generated}/proto/daemon.grpc.pb.cc)

file(MAKE_DIRECTORY ${generated})
add_custom_command(
  OUTPUT ${messages} ${stubs}
  COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR} --cpp_out=${generated} --grpc_out=${generated}
          --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin> ${inputs}
  DEPENDS ${inputs})

# Messages and stubs are apart, so that the lease path can be built and checked without gRPC.
add_library(shardd_messages STATIC ${messages})
target_include_directories(shardd_messages SYSTEM PUBLIC ${generated})
target_link_libraries(shardd_messages PUBLIC protobuf::libprotobuf)
if(SHARDD_SANITIZER)
  target_compile_options(shardd_messages PRIVATE -Wno-maybe-uninitialized)  # GCC misreports there.
endif()

add_library(shardd_stubs STATIC ${stubs})
target_link_libraries(shardd_stubs PUBLIC shardd_messages gRPC::grpc++)
