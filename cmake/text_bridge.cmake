# Defines the target `text_bridge`: the Rust crate that wraps the tokenizer and Jinja.

find_program(CARGO cargo REQUIRED)
set(crate ${PROJECT_SOURCE_DIR}/infer-client/text/bridge)
set(bridge ${PROJECT_BINARY_DIR}/text_bridge)

# Its dependencies take minutes to compile, so they are kept outside the checkout.
set(cargo_cache $ENV{HOME}/.cache/shardd/cargo)
if(NOT "$ENV{XDG_CACHE_HOME}" STREQUAL "")
  set(cargo_cache $ENV{XDG_CACHE_HOME}/shardd/cargo)
endif()

file(GLOB crate_sources CONFIGURE_DEPENDS ${crate}/Cargo.toml ${crate}/*.rs ${crate}/src/*.rs)
file(MAKE_DIRECTORY ${bridge})
add_custom_command(
  OUTPUT ${bridge}/libtext_bridge.a ${bridge}/text_bridge.h
  # Clones share the cache, and cargo would take another clone's newer build for this one's.
  COMMAND ${CARGO} clean --quiet --release --package text-bridge --target-dir ${cargo_cache}
  COMMAND ${CARGO} build --quiet --release --target-dir ${cargo_cache}
  COMMAND ${CMAKE_COMMAND} -E copy ${cargo_cache}/release/libtext_bridge.a
          ${cargo_cache}/release/text_bridge.h ${bridge}
  WORKING_DIRECTORY ${crate}
  DEPENDS ${crate_sources}
  COMMENT "Building the Rust bridge")
add_custom_target(text_bridge_build DEPENDS ${bridge}/libtext_bridge.a)

add_library(text_bridge INTERFACE)
add_dependencies(text_bridge text_bridge_build)
target_include_directories(text_bridge SYSTEM INTERFACE ${bridge})
target_link_libraries(text_bridge INTERFACE ${bridge}/libtext_bridge.a ${CMAKE_DL_LIBS} pthread m)
