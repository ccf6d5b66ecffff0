find_package(CLI11 REQUIRED)

# All of the command but its options, so that tests and benchmarks can link it.
file(GLOB sources CONFIGURE_DEPENDS cli/*.cpp)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
add_library(kernary_commands STATIC ${sources})
kernary_expose_folder(kernary_commands PUBLIC tools)
target_link_libraries(kernary_commands PUBLIC kernary_runtime nlohmann_json::nlohmann_json)

add_executable(kernary_cli cli/main.cpp)
add_executable(kernary::cli ALIAS kernary_cli)
target_link_libraries(kernary_cli PRIVATE kernary_commands CLI11::CLI11)
target_compile_definitions(kernary_cli PRIVATE "KERNARY_VERSION=\"${PROJECT_VERSION}\"")
set_target_properties(kernary_cli PROPERTIES OUTPUT_NAME kernary EXPORT_NAME cli)
install(TARGETS kernary_cli EXPORT kernary DESTINATION bin)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(kernaryConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(EXPORT kernary NAMESPACE kernary:: FILE kernaryTargets.cmake DESTINATION lib/cmake/kernary)
install(FILES cmake/kernaryConfig.cmake cmake/kernaryBundle.cmake
              ${CMAKE_CURRENT_BINARY_DIR}/kernaryConfigVersion.cmake
        DESTINATION lib/cmake/kernary)
include(cmake/kernaryBundle.cmake)

if(KERNARY_BUILD_TESTS)
  add_subdirectory(stress)
endif()
if(KERNARY_BUILD_TESTS AND KERNARY_WITH_LLVM)
  add_subdirectory(bench)
endif()
