# kernary_add_bundle(<target> MANIFEST <file> [OUTPUT <file>]
#                    [TARGETS <target>...] [KERNELS <path>...] [IGNORE <field>...])
#
# Adds a target, built by default, that precompiles a manifest. It runs again when the manifest, a
# kernel file, a header that one includes, or Kernary itself changes. OUTPUT is relative to the
# current binary folder, and is <target>.kbundle by default. The target's KERNARY_BUNDLE property
# has its full path.
cmake_policy(PUSH)
cmake_policy(VERSION 3.21...3.25)

function(kernary_add_bundle name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "MANIFEST;OUTPUT" "TARGETS;KERNELS;IGNORE")
  if(NOT arg_MANIFEST OR arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "Usage: kernary_add_bundle(<target> MANIFEST <file> [OUTPUT <file>] "
                        "[TARGETS <target>...] [KERNELS <path>...] [IGNORE <field>...])")
  endif()
  if(NOT arg_OUTPUT)
    set(arg_OUTPUT ${name}.kbundle)
  endif()
  cmake_path(ABSOLUTE_PATH arg_MANIFEST)
  cmake_path(ABSOLUTE_PATH arg_OUTPUT BASE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  cmake_path(GET arg_OUTPUT PARENT_PATH folder)
  set(depfile "${CMAKE_CURRENT_BINARY_DIR}/${name}.kbundle.d")

  set(options "")
  foreach(target IN LISTS arg_TARGETS)
    list(APPEND options --target "${target}")
  endforeach()
  foreach(field IN LISTS arg_IGNORE)
    list(APPEND options --ignore "${field}")
  endforeach()
  foreach(path IN LISTS arg_KERNELS)
    cmake_path(ABSOLUTE_PATH path)
    list(APPEND options --kernels "${path}")
  endforeach()

  add_custom_command(
    OUTPUT "${arg_OUTPUT}"
    COMMAND ${CMAKE_COMMAND} -E make_directory "${folder}"
    COMMAND kernary::cli precompile "${arg_MANIFEST}" -o "${arg_OUTPUT}" --depfile "${depfile}" ${options}
    DEPENDS "${arg_MANIFEST}" kernary::cli
    DEPFILE "${depfile}"
    COMMENT "Precompiling ${name}"
    VERBATIM)
  add_custom_target(${name} ALL DEPENDS "${arg_OUTPUT}")
  set_target_properties(${name} PROPERTIES KERNARY_BUNDLE "${arg_OUTPUT}")
endfunction()

cmake_policy(POP)
