# DLPack's header has the name in the build tree that it has once installed.
set(third_party ${PROJECT_BINARY_DIR}/third_party)
file(MAKE_DIRECTORY ${third_party}/kernary)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/third_party/dlpack ${third_party}/kernary/dlpack SYMBOLIC)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
list(FILTER sources EXCLUDE REGEX "^python/")
add_library(kernary_runtime STATIC ${sources})
kernary_batch_by_folder(kernary_runtime)
kernary_expose_folder(kernary_runtime PUBLIC runtime)
target_include_directories(kernary_runtime PUBLIC include)
target_include_directories(kernary_runtime SYSTEM PUBLIC ${third_party})
target_link_libraries(kernary_runtime PUBLIC kernary_compiler PRIVATE nlohmann_json::nlohmann_json)
set_property(SOURCE c_api/cache.cpp PROPERTY COMPILE_DEFINITIONS "KERNARY_VERSION=\"${PROJECT_VERSION}\"")

# The library that users link: the three layers, with only the public headers' symbols visible.
add_library(kernary SHARED $<TARGET_OBJECTS:kernary_runtime> $<TARGET_OBJECTS:kernary_compiler>
                           $<TARGET_OBJECTS:kernary_cache>)
add_library(kernary::kernary ALIAS kernary)
target_link_libraries(kernary PRIVATE kernary_runtime)
target_compile_features(kernary PUBLIC cxx_std_20)
target_include_directories(kernary INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/cache/include>
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<BUILD_INTERFACE:${third_party}>
  $<INSTALL_INTERFACE:include>)
# Its threads and thread-exit hooks outlive a dlclose, so its code must too.
target_link_options(kernary PRIVATE LINKER:-z,nodelete)
set_target_properties(kernary PROPERTIES VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

install(TARGETS kernary EXPORT kernary DESTINATION lib)
configure_file(c_api/kernary.pc.in kernary.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/kernary.pc DESTINATION lib/pkgconfig)
install(DIRECTORY include/ DESTINATION include)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/third_party/dlpack DESTINATION include/kernary)
