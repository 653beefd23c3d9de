# Compiles the inner loops once for each SIMD level. Nothing else gets an instruction-set flag, so
# the library loads on any CPU.
function(facesig_level name)
  cmake_parse_arguments(PARSE_ARGV 1 level "" "" "DEFINE;FLAGS;MSVC_FLAGS")
  string(REPLACE "-" "_" id ${name})
  add_library(facesig_${id} OBJECT cpp/kernels/level.cpp)
  facesig_configure(facesig_${id})
  target_compile_definitions(facesig_${id} PRIVATE
    FACESIG_LEVEL=${id} FACESIG_LEVEL_NAME="${name}" ${level_DEFINE})
  if(CMAKE_CXX_COMPILER_ID STREQUAL "MSVC")
    set(level_FLAGS ${level_MSVC_FLAGS})
  endif()
  if(NOT MSVC)
    # The tiles are unrolled by hand, and -O3 only takes longer to compile.
    list(APPEND level_FLAGS $<$<CONFIG:Release>:-O2>)
  endif()
  target_compile_options(facesig_${id} PRIVATE ${level_FLAGS})
  target_sources(facesig_core PRIVATE $<TARGET_OBJECTS:facesig_${id}>)
endfunction()

set(processor ${CMAKE_SYSTEM_PROCESSOR})
if(CMAKE_OSX_ARCHITECTURES)
  set(processor ${CMAKE_OSX_ARCHITECTURES})
endif()

facesig_level(scalar)
if(processor MATCHES "^(x86_64|AMD64|amd64)$" AND CMAKE_SIZEOF_VOID_P EQUAL 8)
  target_compile_definitions(facesig_core PRIVATE FACESIG_X86)
  set(avx2 -mavx2 -mfma -mpopcnt)
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  facesig_level(avx2 DEFINE FACESIG_AVX2 FLAGS ${avx2} MSVC_FLAGS /arch:AVX2)
  facesig_level(avx512 DEFINE FACESIG_AVX512 FLAGS ${avx512} MSVC_FLAGS /arch:AVX512)
  facesig_level(avx512-vnni DEFINE FACESIG_AVX512 FACESIG_DOT
    FLAGS ${avx512} -mavx512vnni MSVC_FLAGS /arch:AVX512)
elseif(processor MATCHES "^(aarch64|arm64)$")
  target_compile_definitions(facesig_core PRIVATE FACESIG_ARM)
  facesig_level(neon DEFINE FACESIG_NEON)
  facesig_level(neon-dot DEFINE FACESIG_NEON FACESIG_DOT FLAGS -march=armv8.2-a+dotprod)
endif()
