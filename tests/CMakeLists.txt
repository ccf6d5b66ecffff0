find_package(GTest REQUIRED)
include(GoogleTest)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS support/*.cpp fuzz/targets/*.cpp *_test.cpp)
add_executable(kernary_tests ${sources})
kernary_batch_by_folder(kernary_tests)
kernary_expose_folder(kernary_tests PRIVATE tests)
target_link_libraries(kernary_tests PRIVATE kernary_commands GTest::gmock_main)
target_compile_definitions(kernary_tests PRIVATE "KERNARY_SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\"")
# The tests take far longer to optimise than to run.
target_compile_options(kernary_tests PRIVATE -O0)
add_dependencies(kernary_tests kernary_product)

add_library(stand_in_driver MODULE cuda/stand_in/driver.cpp cuda/stand_in/device.cpp
                                   cuda/stand_in/cubin.cpp cuda/stand_in/cublas.cpp)
kernary_expose_folder(stand_in_driver PRIVATE tests)
add_library(stand_in_nvrtc MODULE cuda/stand_in/nvrtc.cpp)
target_link_libraries(stand_in_nvrtc PRIVATE fmt::fmt)
# A worker loads it, and the workers are never built with a sanitizer.
target_compile_options(stand_in_nvrtc PRIVATE -fno-sanitize=all)
target_link_options(stand_in_nvrtc PRIVATE -fno-sanitize=all)
target_compile_definitions(stand_in_nvrtc PRIVATE "KERNARY_SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\"")
add_dependencies(kernary_tests stand_in_driver stand_in_nvrtc)
find_path(KERNARY_CUDA_INCLUDE cuda.h PATHS /usr/local/cuda/include)
if(KERNARY_CUDA_INCLUDE)
  target_include_directories(kernary_tests SYSTEM PRIVATE ${KERNARY_CUDA_INCLUDE})
endif()

gtest_discover_tests(kernary_tests DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 600)

# It links the shared library, so it can use only what is exported.
add_executable(kernary_released_program compatibility/program.cpp)
target_link_libraries(kernary_released_program PRIVATE kernary GTest::gmock_main)
target_compile_definitions(kernary_released_program
  PRIVATE "KERNARY_SAMPLES=\"${CMAKE_CURRENT_SOURCE_DIR}/data/format-1\"")
target_compile_options(kernary_released_program PRIVATE -O0)
add_dependencies(kernary_released_program kernary_product)
gtest_discover_tests(kernary_released_program DISCOVERY_TIMEOUT 60)

add_test(NAME Install.ServesTheManualsExamples
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/install/check ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})

add_test(NAME Stress.SurvivesRandomKillsBesideGc COMMAND kernary_stress 60)
