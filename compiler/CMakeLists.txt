file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
list(FILTER sources EXCLUDE REGEX "^workers/.*/")
add_library(kernary_compiler STATIC ${sources})
kernary_batch_by_folder(kernary_compiler)
kernary_expose_folder(kernary_compiler PUBLIC compiler)
target_link_libraries(kernary_compiler PUBLIC kernary_cache
  PRIVATE kernary_kernels nlohmann_json::nlohmann_json PkgConfig::sodium ${CMAKE_DL_LIBS})
target_compile_definitions(kernary_compiler PRIVATE "KERNARY_VERSION=\"${PROJECT_VERSION}\"")

function(kernary_add_worker target)
  set_target_properties(${target} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec/kernary INSTALL_RPATH_USE_LINK_PATH ON)
  target_link_options(${target} PRIVATE LINKER:--build-id)
  add_dependencies(kernary_product ${target})
  install(TARGETS ${target} DESTINATION libexec/kernary COMPONENT compilers)
endfunction()

if(KERNARY_WITH_LLVM)
  add_subdirectory(workers/llvm)
endif()

# It needs no CUDA to build: it loads NVRTC when it runs.
file(GLOB nvrtc_sources CONFIGURE_DEPENDS workers/nvrtc/*.cpp)
add_executable(kernary-nvrtc-worker ${nvrtc_sources})
target_link_libraries(kernary-nvrtc-worker PRIVATE kernary_compiler ${CMAKE_DL_LIBS})
kernary_add_worker(kernary-nvrtc-worker)

# The user's own Python runs it.
configure_file(workers/triton/worker.py ${PROJECT_BINARY_DIR}/libexec/kernary/kernary-triton-worker.py COPYONLY)
install(FILES workers/triton/worker.py DESTINATION libexec/kernary RENAME kernary-triton-worker.py
        COMPONENT compilers)
