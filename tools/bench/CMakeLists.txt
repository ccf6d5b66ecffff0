find_package(benchmark REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(kernary_bench ${sources})
kernary_expose_folder(kernary_bench PRIVATE tools)
# The shared library, so that a call costs what it does for a user.
target_link_libraries(kernary_bench PRIVATE kernary benchmark::benchmark fmt::fmt nlohmann_json::nlohmann_json m)
target_compile_definitions(kernary_bench PRIVATE "KERNARY_SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\"")
add_dependencies(kernary_bench kernary_cli)
