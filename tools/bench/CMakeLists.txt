find_package(benchmark REQUIRED)

add_library(kernary_bench_support STATIC bench.cpp)
kernary_expose_folder(kernary_bench_support PUBLIC tools)
target_link_libraries(kernary_bench_support PUBLIC benchmark::benchmark fmt::fmt)

# This links the shared library, so that a call costs what it does for a user.
add_executable(kernary_bench main.cpp builds.cpp fleet.cpp graphs.cpp hits.cpp lookups.cpp loops.cpp)
target_link_libraries(kernary_bench PRIVATE kernary kernary_bench_support nlohmann_json::nlohmann_json m)
target_compile_definitions(kernary_bench PRIVATE "KERNARY_SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\"")
add_dependencies(kernary_bench kernary_product)

# Its peers call the driver and NVRTC directly, which takes the library's internals.
add_executable(kernary_gpu_bench gpu.cpp)
target_link_libraries(kernary_gpu_bench PRIVATE kernary_runtime kernary_bench_support)
add_dependencies(kernary_gpu_bench kernary_product)

add_executable(kernary_store_bench stores.cpp)
target_link_libraries(kernary_store_bench PRIVATE kernary_cache kernary_bench_support)
