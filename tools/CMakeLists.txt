# The `sluice` command.

find_package(nlohmann_json REQUIRED)

sluice_sources(command_sources .)
sluice_add_program(sluice_command SOURCES ${command_sources}
  LIBRARIES sluice::io absl::str_format absl::strings nlohmann_json::nlohmann_json)
set_target_properties(sluice_command PROPERTIES OUTPUT_NAME sluice)
target_compile_definitions(sluice_command PRIVATE SLUICE_VERSION="${PROJECT_VERSION}")
