# sluice::keras: Sequential models and their files.

find_package(nlohmann_json REQUIRED)

sluice_sources(keras_sources .)
sluice_add_library(sluice_keras keras ${keras_sources})
target_link_libraries(sluice_keras
  PUBLIC sluice::io
  PRIVATE absl::strings absl::str_format $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
