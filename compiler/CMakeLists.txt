file(GLOB sources CONFIGURE_DEPENDS *.cpp forms/*.cpp)
add_library(kernary_compiler STATIC ${sources})
kernary_expose_folder(kernary_compiler PUBLIC compiler)
target_link_libraries(kernary_compiler PUBLIC kernary_cache PRIVATE kernary_kernels ${CMAKE_DL_LIBS})
set_source_files_properties(driver.cpp PROPERTIES
  COMPILE_DEFINITIONS "KERNARY_VERSION=\"${PROJECT_VERSION}\"")

function(kernary_add_worker target)
  set_target_properties(${target} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/libexec/kernary INSTALL_RPATH_USE_LINK_PATH ON)
  target_link_options(${target} PRIVATE LINKER:--build-id)
  add_dependencies(kernary_product ${target})
  install(TARGETS ${target} DESTINATION libexec/kernary COMPONENT compilers)
endfunction()

if(KERNARY_WITH_LLVM)
  add_subdirectory(llvm_worker)
endif()

# It needs no CUDA to build: it loads NVRTC when it runs.
add_executable(kernary-nvrtc-worker nvrtc_worker/main.cpp)
target_link_libraries(kernary-nvrtc-worker PRIVATE kernary_compiler ${CMAKE_DL_LIBS})
kernary_add_worker(kernary-nvrtc-worker)
