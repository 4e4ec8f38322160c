add_layer(infer_test_support support PUBLIC infer_weights GTest::gtest)

add_tests(inference_tests
  SOURCES weights/plan_test.cc weights/upload_feed_test.cc ops/simd_test.cc text/stop_strings_test.cc
  LIBRARIES infer_test_support infer_simd infer_text shardd_test_support shardd_sessions hwy::hwy
            OpenMP::OpenMP_CXX)
