add_layer(shardd_test_support support PUBLIC shardd_store shardd_leases GTest::gtest)

file(GLOB store_tests CONFIGURE_DEPENDS base/*.cc format/*.cc checkpoint/*.cc store/*.cc)
list(FILTER store_tests EXCLUDE REGEX arena_test)
add_layer(shardd_test_lab store SOURCES disk.cc lab.cc PUBLIC shardd_test_support)
list(FILTER store_tests INCLUDE REGEX _test.cc)
add_tests(store_tests SOURCES ${store_tests} LIBRARIES shardd_test_lab shardd_cache)

# These link no gRPC, so that ThreadSanitizer can run them.
add_tests(lease_tests
  SOURCES base/arena_test.cc cache/disk_tier_test.cc cache/ram_tier_test.cc client/tile_stream_test.cc
          server/lease_server_test.cc client/reconnecting_channel_test.cc
  LIBRARIES shardd_test_support shardd_sessions)

add_tests(server_tests
  SOURCES cluster/peers_test.cc server/server_test.cc
  LIBRARIES shardd_test_support shardd_client_flags shardd_server shardd_stubs)
add_dependencies(server_tests shardd)  # It is the private daemon.

add_custom_target(shardd_tests)
add_dependencies(shardd_tests store_tests lease_tests server_tests)
