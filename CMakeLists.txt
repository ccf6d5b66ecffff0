cmake_minimum_required(VERSION 3.25)
project(kernary VERSION 0.2.0 LANGUAGES C CXX)

option(KERNARY_BUILD_TESTS "Build the tests and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(KERNARY_WITH_LLVM "Build the worker that compiles CPU kernels" ON)
set(KERNARY_PYTHON "" CACHE FILEPATH "A Python with nanobind and NumPy, to build the package for")

set(KERNARY_OLDEST_LIBSTDCXX "" CACHE FILEPATH "Makes a self-contained build that needs no later one")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
# Most of a file's time, in the compiler and in clang-tidy, goes on headers that a batch reads once.
option(CMAKE_UNITY_BUILD "Compile source files in batches" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 14)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_options(-fno-semantic-interposition)
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC 12 gives these falsely inside std::string, std::optional and std::variant.
  add_compile_options(-Wno-restrict -Wno-maybe-uninitialized -Wno-missing-field-initializers)
else()
  add_compile_options(-Wno-missing-field-initializers)
endif()

# The build tree has the layout of an installed one, so the workers are found the same way in both.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(SQLite3 REQUIRED)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(hiredis REQUIRED IMPORTED_TARGET hiredis)
pkg_check_modules(sodium REQUIRED IMPORTED_TARGET libsodium)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)

set(fmt_library fmt::fmt)
if(KERNARY_OLDEST_LIBSTDCXX)
  include(tools/wheels/portable.cmake)
  set(fmt_library fmt::fmt-header-only)
endif()

# Lets a target, and those that link it, include "FOLDER/file.h". No target sees the source root, so
# an include against the direction of the layers does not compile.
function(kernary_expose_folder target scope folder)
  set(root ${PROJECT_BINARY_DIR}/layers/${folder})
  file(MAKE_DIRECTORY ${root})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${root}/${folder} SYMBOLIC)
  target_include_directories(${target} ${scope} ${root})
endfunction()

# Makes each folder of a target one batch, so that adding a file disturbs no other folder.
function(kernary_batch_by_folder target)
  get_target_property(sources ${target} SOURCES)
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  foreach(source ${sources})
    cmake_path(ABSOLUTE_PATH source OUTPUT_VARIABLE path)
    cmake_path(RELATIVE_PATH path BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    cmake_path(GET path PARENT_PATH folder)
    string(MAKE_C_IDENTIFIER ${folder} group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# Everything that is installed.
add_custom_target(kernary_product)

add_subdirectory(cache)
add_subdirectory(kernels_src)
add_subdirectory(compiler)
add_subdirectory(runtime)
add_subdirectory(tools)
add_dependencies(kernary_product kernary kernary_cli)
if(KERNARY_PYTHON OR SKBUILD)
  add_subdirectory(runtime/python)
endif()

if(KERNARY_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
