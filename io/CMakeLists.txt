# sluice::io: data files, data sets, summaries and figures.

find_package(CURL REQUIRED)
find_package(HDF5 REQUIRED COMPONENTS C)
find_package(Iconv REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(PNG REQUIRED)
find_package(ZLIB REQUIRED)
# matio has no CMake package, and Debian's one for libzip needs libzip's command-line tools.
find_package(PkgConfig REQUIRED)
pkg_check_modules(libzip REQUIRED IMPORTED_TARGET GLOBAL libzip)
pkg_check_modules(matio REQUIRED IMPORTED_TARGET GLOBAL matio)

sluice_sources(io_sources . figures summary)
add_library(sluice_io ${io_sources})
add_library(sluice::io ALIAS sluice_io)
sluice_configure_library(sluice_io)
target_link_libraries(sluice_io
  PUBLIC sluice::sluice
  PRIVATE absl::strings absl::str_format CURL::libcurl HDF5::HDF5 Iconv::Iconv OpenSSL::Crypto
          PkgConfig::libzip PkgConfig::matio PNG::PNG protobuf::libprotobuf ZLIB::ZLIB)
# curl and HDF5 bring dozens of shared libraries, which a program that calls neither shouldn't load.
target_link_options(sluice_io INTERFACE $<$<PLATFORM_ID:Linux>:LINKER:--as-needed>)
