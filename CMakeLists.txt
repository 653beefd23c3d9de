cmake_minimum_required(VERSION 3.20...4.1)
file(STRINGS python/facesig/__init__.py version_line REGEX "^__version__ = ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" facesig_release "${version_line}")
project(facesig VERSION ${facesig_release} LANGUAGES CXX)

option(FACESIG_PYTHON "Build the Python extension" OFF)
option(FACESIG_TESTS "Build the C++ tests" OFF)
# On macOS each library carries its own libomp, and two in a process crash: torch has one already.
string(COMPARE NOTEQUAL "${CMAKE_SYSTEM_NAME}" Darwin openmp_is_safe)
option(FACESIG_OPENMP "Take threads from OpenMP if it is found, and so share its limits" ${openmp_is_safe})

find_package(Threads REQUIRED)
# MSVC takes `omp simd` only with fast maths in those loops, which may drop a check for NaN.
if(FACESIG_OPENMP AND NOT MSVC)
  find_package(OpenMP COMPONENTS CXX)
endif()

function(facesig_configure target)
  target_compile_features(${target} PUBLIC cxx_std_17)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/cpp)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
  if(MSVC)
    target_compile_options(${target} PRIVATE /W3)
  else()
    # A pair gets the same bits on every path only if the compiler fuses nothing by itself.
    target_compile_options(${target} PRIVATE -Wall -Wextra -ffp-contract=off -fno-math-errno -fopenmp-simd
      $<$<CXX_COMPILER_ID:Clang,AppleClang>:-Wno-pass-failed>)  # `omp simd` is only a hint
  endif()
endfunction()

add_library(facesig_core STATIC
  cpp/kernels/attribute_cosine.cpp
  cpp/kernels/gram.cpp
  cpp/kernels/score.cpp
  cpp/kernels/vlad.cpp
  cpp/networks/separable.cpp
  cpp/runtime/parallel.cpp
  cpp/search/checksum.cpp
  cpp/search/encode.cpp
  cpp/search/ranker.cpp
  cpp/search/scanner.cpp
  cpp/search/search.cpp
  cpp/search/verifier.cpp
  cpp/simd/dispatch.cpp)
add_library(facesig::core ALIAS facesig_core)
facesig_configure(facesig_core)
target_link_libraries(facesig_core PRIVATE Threads::Threads)
if(FACESIG_OPENMP AND OpenMP_CXX_FOUND)
  target_link_libraries(facesig_core PRIVATE OpenMP::OpenMP_CXX)
endif()

include(cmake/levels.cmake)
include(cmake/install.cmake)

if(FACESIG_PYTHON)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(pybind11 CONFIG REQUIRED)
  pybind11_add_module(_core NO_EXTRAS cpp/bindings/arrays.cpp cpp/bindings/flat.cpp
    cpp/bindings/kernels.cpp cpp/bindings/module.cpp cpp/bindings/networks.cpp
    cpp/bindings/search.cpp cpp/bindings/storage.cpp)
  facesig_configure(_core)
  set_target_properties(_core PROPERTIES UNITY_BUILD ON)  # pybind11's headers are slow to compile
  target_link_libraries(_core PRIVATE facesig::core)
  install(TARGETS _core DESTINATION facesig)
endif()

if(FACESIG_TESTS)
  add_executable(core_test cpp/tests/core_test.cpp)
  facesig_configure(core_test)
  target_link_libraries(core_test PRIVATE facesig::core)
endif()
