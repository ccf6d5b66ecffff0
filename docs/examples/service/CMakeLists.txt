cmake_minimum_required(VERSION 3.25)
project(service CXX)

find_package(kernary REQUIRED)
find_package(GTest REQUIRED)

add_executable(service service.cpp)
target_link_libraries(service PRIVATE kernary::kernary)

kernary_add_bundle(model MANIFEST kernels.json)

add_executable(bundle_test bundle_test.cpp)
target_link_libraries(bundle_test PRIVATE kernary::testing GTest::gtest_main)
configure_file(production_calls.txt . COPYONLY)
enable_testing()
add_test(NAME bundle COMMAND bundle_test)
