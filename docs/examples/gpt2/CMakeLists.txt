cmake_minimum_required(VERSION 3.25)
project(gpt2 CXX)

find_package(kernary REQUIRED)
find_package(nlohmann_json REQUIRED)

add_executable(gpt2 gpt2.cpp)
target_link_libraries(gpt2 PRIVATE kernary::kernary nlohmann_json::nlohmann_json)

kernary_add_bundle(gpt2_kernels MANIFEST kernels.json)
