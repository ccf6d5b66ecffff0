find_path(KERNARY_UTFCPP_INCLUDE utf8.h PATH_SUFFIXES utf8cpp REQUIRED)
# Only its headers: the library is loaded when a remote needs TLS.
find_path(KERNARY_OPENSSL_INCLUDE openssl/ssl.h REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(kernary_cache STATIC ${sources})
kernary_batch_by_folder(kernary_cache)
kernary_expose_folder(kernary_cache PUBLIC cache)
target_include_directories(kernary_cache PUBLIC include)
target_include_directories(kernary_cache SYSTEM PRIVATE ${KERNARY_UTFCPP_INCLUDE}
                                                        ${KERNARY_OPENSSL_INCLUDE})
target_link_libraries(kernary_cache
  PUBLIC ${fmt_library} Threads::Threads
  PRIVATE nlohmann_json::nlohmann_json SQLite::SQLite3 PkgConfig::hiredis PkgConfig::sodium PkgConfig::xxhash
          PkgConfig::zstd ${CMAKE_DL_LIBS})
install(DIRECTORY include/ DESTINATION include)
