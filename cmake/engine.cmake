# The engine, sluice::sluice: core/, proto/, graph/, ops/ and session/.

find_package(absl REQUIRED)
find_package(hwy REQUIRED)
find_package(Threads REQUIRED)
# LevelDB reads the index of a TensorFlow checkpoint. Its CMake package needs snappy's headers too.
find_library(LEVELDB_LIBRARY leveldb REQUIRED)
# Current protobuf releases bring a config file, which knows their dependencies; Debian's doesn't.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf REQUIRED)
endif()

# Kernels are optimised in every build type, and compiled once for each instruction set.
sluice_sources(kernel_sources core/kernels)
add_library(sluice_kernels OBJECT ${kernel_sources} core/cpu.cc)
sluice_configure_library(sluice_kernels)
target_link_libraries(sluice_kernels PRIVATE hwy::hwy)
target_compile_options(sluice_kernels PRIVATE -O2 -fno-math-errno)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # Highway falls back to the compiler's baseline, and below SSSE3 that would be scalar code.
  target_compile_options(sluice_kernels PRIVATE -mssse3)
  set(kernel_targets "HWY_AVX3|HWY_AVX2|HWY_SSSE3")
else()
  set(kernel_targets "HWY_NEON|HWY_BASELINE_NEON")
endif()
target_compile_definitions(sluice_kernels PRIVATE "HWY_DISABLED_TARGETS=(~(${kernel_targets}))")

file(GLOB schemas CONFIGURE_DEPENDS proto/*.proto)
set(schema_sources)
foreach(schema ${schemas})
  cmake_path(GET schema STEM name)
  set(generated ${SLUICE_INCLUDE_DIR}/sluice/proto/${name}.pb)
  # Mapping the folder to sluice/proto keeps our file names apart from those of a user's schemas.
  add_custom_command(OUTPUT ${generated}.cc ${generated}.h
    COMMAND protobuf::protoc --proto_path=sluice/proto=${PROJECT_SOURCE_DIR}/proto
            --cpp_out=${SLUICE_INCLUDE_DIR} sluice/proto/${name}.proto
    DEPENDS ${schemas} VERBATIM)
  list(APPEND schema_sources ${generated}.cc)
endforeach()
add_custom_target(sluice_schemas DEPENDS ${schema_sources})
set_source_files_properties(${schema_sources} PROPERTIES COMPILE_OPTIONS -w)

sluice_sources(engine_sources core graph graph/* ops ops/* session session/*)
list(REMOVE_ITEM engine_sources ${PROJECT_SOURCE_DIR}/core/cpu.cc)
add_library(sluice ${engine_sources} ${schema_sources} $<TARGET_OBJECTS:sluice_kernels>)
add_library(sluice::sluice ALIAS sluice)
add_dependencies(sluice sluice_schemas)
sluice_configure_library(sluice)
target_compile_definitions(sluice PRIVATE SLUICE_VERSION="${PROJECT_VERSION}")
target_link_libraries(sluice PRIVATE
  absl::flat_hash_map absl::flat_hash_set absl::inlined_vector absl::str_format absl::strings
  absl::synchronization hwy::hwy protobuf::libprotobuf Threads::Threads ${LEVELDB_LIBRARY})
