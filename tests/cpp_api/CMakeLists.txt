cmake_minimum_required(VERSION 3.20)
project(facesig_api_test LANGUAGES CXX)

find_package(facesig 0.1 CONFIG REQUIRED)  # as programs for the earlier releases ask
add_executable(api_test api_test.cpp)
target_link_libraries(api_test PRIVATE facesig::core)
