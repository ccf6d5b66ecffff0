# Writes the assembly that builds libc++ and Clang's freestanding headers into the worker.
function(kernary_embed_headers output library_headers clang_headers)
  file(GLOB_RECURSE library RELATIVE ${library_headers} ${library_headers}/*)
  list(FILTER library EXCLUDE REGEX
       "^(__(config_site|chrono|filesystem|format|locale_dir|pstl|thread)|experimental|ext)(/|$)")
  file(GLOB clang RELATIVE ${clang_headers} ${clang_headers}/*std*.h ${clang_headers}/float.h
       ${clang_headers}/limits.h)
  set(text ".section .note.GNU-stack,\"\",%progbits\n.section .rodata\n")
  string(APPEND text ".globl kernary_standard_headers\nkernary_standard_headers:\n")
  foreach(name ${library})
    string(APPEND text ".asciz \"/include/c++/${name}\"\n.incbin \"${library_headers}/${name}\"\n.byte 0\n")
  endforeach()
  foreach(name ${clang})
    string(APPEND text ".asciz \"/include/clang/${name}\"\n.incbin \"${clang_headers}/${name}\"\n.byte 0\n")
  endforeach()
  file(CONFIGURE OUTPUT ${output} CONTENT "${text}.byte 0\n" @ONLY)
endfunction()
