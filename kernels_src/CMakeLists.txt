# These files are compiled by the workers, not by this build. It embeds them as text.
file(GLOB_RECURSE files CONFIGURE_DEPENDS *.h *.cpp)
set(abi_header ${PROJECT_SOURCE_DIR}/cache/recipe/kernel_abi.h)
add_custom_command(
  OUTPUT embedded.cpp
  COMMAND ${CMAKE_COMMAND} -DABI_HEADER=${abi_header} -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
  DEPENDS ${files} ${abi_header} embed.cmake
  VERBATIM)
add_library(kernary_kernels STATIC embedded.cpp)
kernary_expose_folder(kernary_kernels PRIVATE compiler)
