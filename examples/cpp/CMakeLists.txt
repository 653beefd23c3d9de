cmake_minimum_required(VERSION 3.20)
project(facesig_example LANGUAGES CXX)

set(FACESIG_SOURCE "" CACHE PATH "A checkout of facesig to build, in place of an installed one")
if(FACESIG_SOURCE)
  add_subdirectory(${FACESIG_SOURCE} facesig)
else()
  find_package(facesig 0.3 CONFIG REQUIRED)
endif()

add_executable(search search.cpp)
target_link_libraries(search PRIVATE facesig::core)
