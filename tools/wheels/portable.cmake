# Links for old systems, as tools/build-wheels asks.
#
# A program holds its own libstdc++. A shared library must use its host's, because exceptions cross
# between them, so it takes from the new static one only what the oldest shared one lacks.
set(folder ${PROJECT_BINARY_DIR}/libstdcxx)
file(WRITE ${folder}/libstdc++.so "INPUT(${KERNARY_OLDEST_LIBSTDCXX} libstdc++.a)\n")
string(PREPEND CMAKE_EXE_LINKER_FLAGS "-static-libstdc++ -static-libgcc ")
foreach(kind SHARED MODULE)
  string(PREPEND CMAKE_${kind}_LINKER_FLAGS "-L${folder} -Wl,--exclude-libs,libstdc++.a ")
endforeach()
add_compile_options(-ffunction-sections -fdata-sections -ffile-prefix-map=${PROJECT_SOURCE_DIR}=.)
add_link_options(-fuse-ld=lld LINKER:--gc-sections LINKER:--as-needed)
# Before 2.34, glibc keeps three of these apart. An old libgcc_s has no f16 conversions.
string(APPEND CMAKE_CXX_STANDARD_LIBRARIES " -ldl -lpthread -lrt -lgcc")

install(FILES ${KERNARY_NOTICES} DESTINATION share/doc/kernary)
install(FILES ${KERNARY_NOTICES} DESTINATION . COMPONENT python EXCLUDE_FROM_ALL)
