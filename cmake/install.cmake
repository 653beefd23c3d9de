# The interface for C++ callers: the public header, and the package that find_package reads.
if(FACESIG_PYTHON)
  return() # a wheel holds the extension alone
endif()

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

target_sources(facesig_core PRIVATE ${PROJECT_SOURCE_DIR}/cpp/api/facesig.cpp)
target_include_directories(facesig_core PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/cpp/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)

string(COMPARE EQUAL "${CMAKE_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}" top_level)
option(FACESIG_INSTALL "Install the C++ library, its header and its CMake package" ${top_level})
if(NOT FACESIG_INSTALL)
  return()
endif()

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/facesig)
set_target_properties(facesig_core PROPERTIES EXPORT_NAME core)
install(TARGETS facesig_core EXPORT facesig-targets)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/cpp/include/ TYPE INCLUDE)
install(EXPORT facesig-targets NAMESPACE facesig:: DESTINATION ${package_dir})
configure_file(${CMAKE_CURRENT_LIST_DIR}/facesig-config.cmake.in facesig-config.cmake @ONLY)
# A program that asks for an earlier release still builds: the header only grows.
write_basic_package_version_file(facesig-config-version.cmake COMPATIBILITY SameMajorVersion)
install(
  FILES ${PROJECT_BINARY_DIR}/facesig-config.cmake ${PROJECT_BINARY_DIR}/facesig-config-version.cmake
  DESTINATION ${package_dir})
