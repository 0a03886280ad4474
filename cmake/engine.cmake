# The engine, sluice::sluice: core/, proto/, graph/, ops/ and session/.

include(cmake/dependencies/sluice.cmake)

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
set(SLUICE_KERNEL_FLAGS "" CACHE STRING "Further compiler flags for the kernels")
separate_arguments(kernel_flags UNIX_COMMAND "${SLUICE_KERNEL_FLAGS}")
target_compile_options(sluice_kernels PRIVATE ${kernel_flags})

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
sluice_add_library(sluice sluice ${engine_sources} ${schema_sources} $<TARGET_OBJECTS:sluice_kernels>)
add_dependencies(sluice sluice_schemas)
target_compile_definitions(sluice PRIVATE SLUICE_VERSION="${PROJECT_VERSION}")
set(SLUICE_ABSEIL_PARTS flat_hash_map flat_hash_set inlined_vector str_format strings synchronization)
list(TRANSFORM SLUICE_ABSEIL_PARTS PREPEND absl:: OUTPUT_VARIABLE abseil_targets)
target_link_libraries(sluice PRIVATE
  ${abseil_targets} hwy::hwy protobuf::libprotobuf sluice::leveldb Threads::Threads)
