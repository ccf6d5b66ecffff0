# Writes embedded.cpp, which defines what compiler/frontend/embedded.h declares.
set(root ${CMAKE_CURRENT_LIST_DIR})
file(GLOB_RECURSE paths RELATIVE ${root} ${root}/*.h ${root}/*.cpp)
list(APPEND paths loops/cpu/kernel_abi.h)
list(SORT paths)
set(rows "")
foreach(path IN LISTS paths)
  if(path STREQUAL "loops/cpu/kernel_abi.h")
    file(READ ${ABI_HEADER} content)
  else()
    file(READ ${root}/${path} content)
  endif()
  string(APPEND rows "{\"${path}\", R\"embedded(${content})embedded\"sv},\n")
endforeach()
file(WRITE embedded.cpp "#include \"compiler/frontend/embedded.h\"
std::span<const kernary::EmbeddedFile> kernary::embedded_files() {
using namespace std::string_view_literals;  // Else the compiler counts each text in a loop.
static constexpr EmbeddedFile files[] = {
${rows}};
return files;
}
")
