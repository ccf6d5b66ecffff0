cmake_minimum_required(VERSION 3.25)
project(gpt2 CXX)

set(MODEL "" CACHE PATH "The folder that export.py wrote")
find_package(kernary REQUIRED)

add_executable(gpt2 gpt2.cpp)
target_include_directories(gpt2 PRIVATE ${MODEL})
target_link_libraries(gpt2 PRIVATE kernary::kernary)

kernary_add_bundle(gpt2_step MANIFEST ${MODEL}/kernels.json)
