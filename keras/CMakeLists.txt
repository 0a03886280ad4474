# sluice::keras: Sequential models and their files.

find_package(nlohmann_json REQUIRED)

sluice_sources(keras_sources .)
add_library(sluice_keras ${keras_sources})
add_library(sluice::keras ALIAS sluice_keras)
sluice_configure_library(sluice_keras)
target_link_libraries(sluice_keras
  PUBLIC sluice::io
  PRIVATE absl::strings absl::str_format nlohmann_json::nlohmann_json)
