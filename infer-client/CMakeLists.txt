find_package(hwy CONFIG REQUIRED GLOBAL)
find_package(OpenMP REQUIRED GLOBAL COMPONENTS CXX)
include(${PROJECT_SOURCE_DIR}/cmake/libtorch.cmake)
include(${PROJECT_SOURCE_DIR}/cmake/text_bridge.cmake)

add_layer(infer_weights weights PUBLIC shardd_leases libtorch PRIVATE OpenMP::OpenMP_CXX)

add_layer(infer_simd ops/simd PUBLIC infer_weights PRIVATE hwy::hwy OpenMP::OpenMP_CXX)
# AVX-512 with and without bf16, AVX2 and the baseline. The other sets add nothing that is used.
target_compile_definitions(infer_simd PRIVATE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_AVX3_DL|HWY_AVX10_2|HWY_ALL_SVE)")
add_layer(infer_ops ops PUBLIC infer_weights PRIVATE infer_simd)
if(TARGET libtorch_cuda)
  target_sources(infer_ops PRIVATE ops/cuda/cuda.cc)
  target_link_libraries(infer_ops PRIVATE libtorch_cuda)
else()
  target_sources(infer_ops PRIVATE ops/cuda/absent.cc)
endif()

file(GLOB model_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/model
  model/*.cc model/families/*.cc)
add_layer(infer_model model SOURCES ${model_sources} PUBLIC infer_ops)
add_layer(infer_text text PUBLIC infer_model shardd_client PRIVATE text_bridge)
add_layer(infer_engine engine PUBLIC infer_text shardd_client_flags)

file(GLOB command_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/cli cli/*.cc)
list(REMOVE_ITEM command_sources main.cc)
add_layer(infer_commands cli SOURCES ${command_sources} PUBLIC infer_engine)
add_executable(infer-client cli/main.cc)
target_link_libraries(infer-client PRIVATE infer_commands)
install(TARGETS infer-client)
