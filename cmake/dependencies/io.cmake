# What sluice::io links.

enable_language(C)  # FindHDF5 compiles a C program.
find_package(CURL REQUIRED)
find_package(HDF5 REQUIRED COMPONENTS C)
find_package(Iconv REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(PNG REQUIRED)
# Debian has no CMake package for libdeflate, and the one for libzip needs libzip's tools.
find_package(PkgConfig REQUIRED)
pkg_check_modules(libdeflate REQUIRED IMPORTED_TARGET GLOBAL libdeflate)
pkg_check_modules(libzip REQUIRED IMPORTED_TARGET GLOBAL libzip)

# matio has no CMake package, and its pkg-config file needs one for HDF5, which conda-forge lacks.
if(NOT TARGET sluice::matio)
  find_library(MATIO_LIBRARY matio REQUIRED)
  find_path(MATIO_INCLUDE_DIR matio.h REQUIRED)
  add_library(sluice::matio UNKNOWN IMPORTED GLOBAL)
  set_target_properties(sluice::matio PROPERTIES
    IMPORTED_LOCATION ${MATIO_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${MATIO_INCLUDE_DIR})
endif()
