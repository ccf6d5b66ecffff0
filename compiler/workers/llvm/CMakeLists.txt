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

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(kernary-llvm-worker ${sources})
target_include_directories(kernary-llvm-worker SYSTEM PRIVATE ${llvm_includes})
target_link_libraries(kernary-llvm-worker PRIVATE kernary_compiler)
foreach(name lldELF lldCommon clang-cpp LLVM)
  find_library(KERNARY_LIB_${name} ${name} PATHS ${llvm_libraries} NO_DEFAULT_PATH REQUIRED)
  target_link_libraries(kernary-llvm-worker PRIVATE ${KERNARY_LIB_${name}})
endforeach()
target_link_libraries(kernary-llvm-worker PRIVATE z zstd)
kernary_add_worker(kernary-llvm-worker)

# A kernel's key covers these, so that upgrading LLVM in place is a miss.
file(REAL_PATH ${KERNARY_LIB_clang-cpp} clang_file)
file(REAL_PATH ${KERNARY_LIB_LLVM} llvm_file)
target_compile_definitions(kernary_compiler PRIVATE
  "KERNARY_LLVM_LIBRARIES=\"${clang_file}:${llvm_file}\"")

# Precompiling the prelude takes three kernels' time. A worker that lacks the file does it itself.
if(NOT CMAKE_CROSSCOMPILING)
  foreach(target x86-64-v2 x86-64-v3 x86-64-v4 x86-64-v4-bf16 aarch64)
    add_custom_command(TARGET kernary-llvm-worker POST_BUILD VERBATIM
      COMMAND kernary-llvm-worker --precompile ${target} ${clang_file} ${llvm_file})
    install(FILES $<TARGET_FILE_DIR:kernary-llvm-worker>/prelude-${target}.pch
            DESTINATION libexec/kernary COMPONENT compilers)
  endforeach()
endif()
