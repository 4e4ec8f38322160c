find_package(CLI11 CONFIG REQUIRED GLOBAL)
find_package(CURL REQUIRED)
find_path(HTTPLIB_FOLDER httplib.h REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED GLOBAL)
find_package(OpenSSL REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(RocksDB CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)
pkg_check_modules(uring REQUIRED IMPORTED_TARGET liburing)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)

file(GLOB base_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/base base/*.cc)
list(REMOVE_ITEM base_sources checksum_variant.cc cli11.cc command_line.cc)
add_layer(shardd_base base SOURCES ${base_sources}
  PUBLIC nlohmann_json::nlohmann_json pthread
  PRIVATE OpenSSL::Crypto PkgConfig::xxhash spdlog::spdlog)
target_compile_definitions(shardd_base PUBLIC SHARDD_VERSION="${PROJECT_VERSION}")

function(add_checksum_variant name flag)
  add_library(${name} OBJECT base/checksum_variant.cc)
  target_compile_definitions(${name} PRIVATE SHARDD_CHECKSUM_VARIANT=${name})
  target_compile_options(${name} PRIVATE -O3 ${flag})
  target_link_libraries(${name} PRIVATE PkgConfig::xxhash)
  target_sources(shardd_base PRIVATE $<TARGET_OBJECTS:${name}>)
endfunction()
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_checksum_variant(ChecksumAvx2 -mavx2)
  add_checksum_variant(ChecksumAvx512 -mavx512f)
endif()

add_layer(shardd_command_line base SOURCES cli11.cc command_line.cc PUBLIC shardd_base CLI11::CLI11)
target_compile_definitions(shardd_command_line PUBLIC CLI11_COMPILE)

add_layer(shardd_format format PUBLIC shardd_base PRIVATE shardd_messages PkgConfig::zstd)
set_source_files_properties(format/byte_planes.cc PROPERTIES COMPILE_OPTIONS -O3)

# The lease path, on both sides, is kept apart from gRPC: ThreadSanitizer misreports inside gRPC.
add_layer(shardd_leases client SOURCES reconnecting_channel.cc shared_memory_channel.cc tile_stream.cc
  PUBLIC shardd_format PRIVATE shardd_messages)
add_layer(shardd_client client SOURCES chunks.cc control.cc daemon.cc dial.cc export.cc grpc_channel.cc grpc_status.cc private_daemon.cc
  PUBLIC shardd_leases PRIVATE shardd_stubs absl::log_globals)
add_layer(shardd_client_flags client SOURCES daemon_flags.cc PUBLIC shardd_client shardd_command_line)

add_layer(shardd_checkpoint checkpoint PUBLIC shardd_format PRIVATE CURL::libcurl OpenSSL::Crypto)
add_layer(shardd_store store PUBLIC shardd_checkpoint shardd_messages)
add_layer(shardd_cache cache
  PUBLIC shardd_store PRIVATE shardd_messages PkgConfig::uring RocksDB::rocksdb-shared)
add_layer(shardd_sessions server SOURCES lease_server.cc session.cc PUBLIC shardd_cache shardd_messages)
add_layer(shardd_cluster cluster PUBLIC shardd_cache shardd_client PRIVATE shardd_stubs)
add_layer(shardd_server server
  SOURCES caller.cc catalog.cc curator.cc endpoint.cc jobs.cc node.cc pins.cc server.cc service.cc
          sources.cc warmer.cc warming.cc
  PUBLIC shardd_sessions shardd_cluster PRIVATE shardd_stubs gRPC::grpc++_reflection)

# cpp-httplib's own target would turn on TLS and compression, which this layer has no use for.
add_layer(shardd_monitor monitor PUBLIC shardd_messages PRIVATE shardd_client)
target_include_directories(shardd_monitor SYSTEM PRIVATE ${HTTPLIB_FOLDER})

add_executable(shardd main.cc)
target_link_libraries(shardd PRIVATE shardd_server shardd_monitor shardd_command_line)
install(TARGETS shardd)
