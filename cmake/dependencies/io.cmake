# What sluice::io links.

enable_language(C)  # FindHDF5 compiles a C program.
find_package(CURL REQUIRED)
find_package(HDF5 REQUIRED COMPONENTS C)
find_package(Iconv REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(PNG REQUIRED)
# Debian has no CMake package for libdeflate or matio, and the one for libzip needs libzip's tools.
find_package(PkgConfig REQUIRED)
pkg_check_modules(libdeflate REQUIRED IMPORTED_TARGET GLOBAL libdeflate)
pkg_check_modules(libzip REQUIRED IMPORTED_TARGET GLOBAL libzip)
pkg_check_modules(matio REQUIRED IMPORTED_TARGET GLOBAL matio)
