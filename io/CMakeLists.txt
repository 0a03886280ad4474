# sluice::io: data files, data sets, summaries and figures.

include(${PROJECT_SOURCE_DIR}/cmake/dependencies/io.cmake)

sluice_sources(io_sources . figures summary)
sluice_add_library(sluice_io io ${io_sources})
target_link_libraries(sluice_io
  PUBLIC sluice::sluice
  PRIVATE absl::strings absl::str_format CURL::libcurl HDF5::HDF5 Iconv::Iconv OpenSSL::Crypto
          PkgConfig::libdeflate PkgConfig::libzip sluice::matio PNG::PNG protobuf::libprotobuf)
# curl and HDF5 bring dozens of shared libraries, which a program that calls neither shouldn't load.
target_link_options(sluice_io INTERFACE $<$<PLATFORM_ID:Linux>:LINKER:--as-needed>)
