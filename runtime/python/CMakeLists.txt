if(NOT SKBUILD)
  set(Python_EXECUTABLE ${KERNARY_PYTHON})
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(
  COMMAND ${Python_EXECUTABLE} -c
          "import nanobind, numpy; print(nanobind.cmake_dir(), numpy.get_include(), sep=';', end='')"
  OUTPUT_VARIABLE folders COMMAND_ERROR_IS_FATAL ANY)
list(POP_FRONT folders nanobind_DIR numpy_includes)
find_package(nanobind CONFIG REQUIRED)
# nanobind looks for this, which CMake 3.25 lacks. On Linux it is the same as the other.
if(NOT TARGET Python::SABIModule)
  add_library(Python::SABIModule ALIAS Python::Module)
endif()

# The package is laid out as an installed tree, in the build folder as in a wheel.
set(package ${PROJECT_BINARY_DIR}/python/kernary)

file(GLOB sources CONFIGURE_DEPENDS module/*.cpp interop/*.cpp)
nanobind_add_module(kernary_python STABLE_ABI NOMINSIZE NOSTRIP PROTECT_STACK NB_SUPPRESS_WARNINGS
  NB_DOMAIN kernary ${sources} $<TARGET_OBJECTS:kernary_runtime> $<TARGET_OBJECTS:kernary_compiler>
  $<TARGET_OBJECTS:kernary_cache>)
get_target_property(nanobind_library kernary_python LINK_LIBRARIES)
target_compile_options(${nanobind_library} PRIVATE -w)
set_target_properties(${nanobind_library} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_link_libraries(kernary_python PRIVATE kernary_runtime)
target_include_directories(kernary_python SYSTEM PRIVATE ${numpy_includes})
target_compile_definitions(kernary_python PRIVATE "KERNARY_VERSION=\"${PROJECT_VERSION}\"")
# The adapter links to the module by this name. Other copies of the library in the process, such as
# a C++ host's, must not take the place of its own.
target_link_options(kernary_python PRIVATE
  LINKER:-soname,kernary_core.so LINKER:-Bsymbolic LINKER:-z,nodelete)
# As one translation unit, nanobind is parsed once, and a call's steps are inlined into each other.
set_target_properties(kernary_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package}
                                                UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
add_dependencies(kernary_python kernary_product)
install(TARGETS kernary_python DESTINATION . COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS kernary_cli DESTINATION bin COMPONENT python EXCLUDE_FROM_ALL)

# A link outlives a source file that has been removed.
file(GLOB_RECURSE links ${package}/*)
foreach(link ${links})
  if(NOT EXISTS ${link})
    file(REMOVE ${link})
  endif()
endforeach()

# Links a file or folder into the build folder's package, and copies it into a wheel's.
function(kernary_package source destination)
  cmake_path(GET destination PARENT_PATH folder)
  file(MAKE_DIRECTORY ${package}/${folder})
  file(CREATE_LINK ${source} ${package}/${destination} SYMBOLIC)
  install(FILES ${source} DESTINATION ./${folder} COMPONENT python EXCLUDE_FROM_ALL)
endfunction()

file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/kernary
     kernary/*.py kernary/*.pyi kernary/py.typed)
foreach(file ${files})
  kernary_package(${CMAKE_CURRENT_SOURCE_DIR}/kernary/${file} ${file})
endforeach()
# What `python -m kernary.torch build` compiles.
file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} torch_adapter/*)
foreach(file ${files} module/arena.h)
  kernary_package(${CMAKE_CURRENT_SOURCE_DIR}/${file} include/runtime/python/${file})
endforeach()
file(GLOB headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/*/include/kernary/*.h)
foreach(header ${headers})
  cmake_path(GET header FILENAME name)
  kernary_package(${header} include/kernary/${name})
endforeach()
foreach(folder bin/kernary libexec)
  cmake_path(GET folder PARENT_PATH parent)
  file(MAKE_DIRECTORY ${package}/${parent})
  file(CREATE_LINK ${PROJECT_BINARY_DIR}/${folder} ${package}/${folder} SYMBOLIC)
endforeach()
# So that `torch.compile` finds the backend in the build folder, as it does in an installed wheel.
file(WRITE ${package}.dist-info/METADATA
     "Metadata-Version: 2.1\nName: kernary\nVersion: ${PROJECT_VERSION}\n")
file(WRITE ${package}.dist-info/entry_points.txt
     "[torch_dynamo_backends]\nkernary = kernary.torch._backend:backend\n")
