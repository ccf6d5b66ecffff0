# A project of its own, which tools/fuzz builds with Clang. The ordinary tests replay the seeds.
cmake_minimum_required(VERSION 3.25)
set(CMAKE_BUILD_TYPE Fuzz CACHE STRING "")
project(kernary_fuzzers LANGUAGES C CXX)

set(sanitizers -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)
add_compile_options(${sanitizers} -O1 -gline-tables-only -D_GLIBCXX_ASSERTIONS)
add_link_options(${sanitizers} -fuse-ld=lld)
set(KERNARY_WITH_LLVM OFF CACHE BOOL "")
add_subdirectory(../.. kernary EXCLUDE_FROM_ALL)

# Each links the lowest layer that has its parser, so that no more is built.
function(kernary_add_fuzzer name layer)
  add_executable(fuzz_${name} libfuzzer.cpp targets/${name}.cpp)
  target_compile_features(fuzz_${name} PRIVATE cxx_std_20)
  target_compile_definitions(fuzz_${name} PRIVATE KERNARY_FUZZ_TARGET=${name})
  target_include_directories(fuzz_${name} PRIVATE ../..)
  target_link_libraries(fuzz_${name} PRIVATE ${layer})
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
endfunction()

kernary_add_fuzzer(notation kernary_cache)
kernary_add_fuzzer(declaration kernary_compiler)
kernary_add_fuzzer(graph kernary_compiler)
kernary_add_fuzzer(safetensors kernary_compiler)
kernary_add_fuzzer(image kernary_runtime)
kernary_add_fuzzer(entry kernary_runtime)
kernary_add_fuzzer(manifest kernary_runtime)
kernary_add_fuzzer(npy kernary_runtime)
