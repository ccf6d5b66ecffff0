# kernary::kernary    the library
# kernary::testing    the same, with GoogleTest for <kernary/testing.h>
# kernary::cli        the command
# kernary_add_bundle  builds a bundle
include(${CMAKE_CURRENT_LIST_DIR}/kernaryTargets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/kernaryBundle.cmake)

if(NOT TARGET kernary::testing)
  add_library(kernary::testing INTERFACE IMPORTED)
  # Looked up when the build is generated, so a project may bring its own GoogleTest before or after.
  target_link_libraries(kernary::testing INTERFACE kernary::kernary
    "$<IF:$<TARGET_EXISTS:GTest::gmock>,$<TARGET_NAME_IF_EXISTS:GTest::gmock>,gmock$<SEMICOLON>gtest>")
endif()
