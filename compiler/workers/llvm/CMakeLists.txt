find_program(KERNARY_LLVM_CONFIG NAMES llvm-config-19 llvm-config)
if(KERNARY_LLVM_CONFIG)
  execute_process(COMMAND ${KERNARY_LLVM_CONFIG} --version --includedir --libdir
                  OUTPUT_VARIABLE answers OUTPUT_STRIP_TRAILING_WHITESPACE)
  string(REPLACE "\n" ";" answers "${answers}")
  list(POP_FRONT answers llvm_version llvm_includes llvm_libraries)
endif()
if(NOT llvm_version MATCHES "^19\\.")
  message(FATAL_ERROR "The CPU compiler needs LLVM, Clang and LLD 19. Run tools/install-packages, "
                      "or set KERNARY_LLVM_CONFIG, or build without it: -DKERNARY_WITH_LLVM=OFF")
endif()

find_path(KERNARY_LIBCXX_HEADERS __config PATHS ${llvm_includes}/c++/v1 NO_DEFAULT_PATH)
find_path(KERNARY_CLANG_HEADERS stddef.h PATHS ${llvm_libraries}/clang/19/include NO_DEFAULT_PATH)
if(NOT KERNARY_LIBCXX_HEADERS OR NOT KERNARY_CLANG_HEADERS)
  message(FATAL_ERROR "The CPU compiler needs the headers of Clang and libc++ 19. Run tools/install-packages")
endif()
enable_language(ASM)
include(embed_headers.cmake)
kernary_embed_headers(standard_headers.s ${KERNARY_LIBCXX_HEADERS} ${KERNARY_CLANG_HEADERS})

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(kernary-llvm-worker ${sources} ${CMAKE_CURRENT_BINARY_DIR}/standard_headers.s)
target_include_directories(kernary-llvm-worker SYSTEM PRIVATE ${llvm_includes})
target_link_libraries(kernary-llvm-worker PRIVATE kernary_compiler)
set(names lldELF lldCommon clang-cpp LLVM)
if(KERNARY_OLDEST_LIBSTDCXX)
  # The linker takes from these only what is used.
  file(GLOB archives ${llvm_libraries}/libclang*.a ${llvm_libraries}/libLLVM*.a)
  set(names lldELF lldCommon)
endif()
foreach(name ${names})
  find_library(KERNARY_LIB_${name} ${name} PATHS ${llvm_libraries} NO_DEFAULT_PATH REQUIRED)
  target_link_libraries(kernary-llvm-worker PRIVATE ${KERNARY_LIB_${name}})
endforeach()
target_link_libraries(kernary-llvm-worker PRIVATE ${archives} z zstd)
kernary_add_worker(kernary-llvm-worker)

# A kernel's key covers these, so that upgrading LLVM in place is a miss.
if(NOT archives)
  file(REAL_PATH ${KERNARY_LIB_clang-cpp} clang_file)
  file(REAL_PATH ${KERNARY_LIB_LLVM} llvm_file)
  target_compile_definitions(kernary_compiler PRIVATE
    "KERNARY_LLVM_LIBRARIES=\"${clang_file}:${llvm_file}\"")
endif()

# Precompiling the prelude takes three kernels' time. A worker that lacks the file does it itself.
if(NOT CMAKE_CROSSCOMPILING)
  foreach(target x86-64-v2 x86-64-v3 x86-64-v4 x86-64-v4-bf16 aarch64)
    add_custom_command(TARGET kernary-llvm-worker POST_BUILD VERBATIM
      COMMAND kernary-llvm-worker --precompile ${target} ${clang_file} ${llvm_file})
    install(FILES $<TARGET_FILE_DIR:kernary-llvm-worker>/prelude-${target}.pch
            DESTINATION libexec/kernary COMPONENT compilers)
  endforeach()
endif()
