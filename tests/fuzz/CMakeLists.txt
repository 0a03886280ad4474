# The targets serve both fuzz_test and, in the asan preset, the libFuzzer program.

add_library(sluice_fuzz_targets OBJECT targets.cc graph_mutator.cc graph_seeds.cc graph_target.cc)
sluice_set_warnings(sluice_fuzz_targets)
target_link_libraries(sluice_fuzz_targets PUBLIC sluice::keras protobuf::libprotobuf)
target_include_directories(sluice_fuzz_targets PUBLIC ..)
target_compile_options(sluice_fuzz_targets PRIVATE -O0)
target_compile_definitions(sluice_fuzz_targets PRIVATE
  SLUICE_FIXTURES="${PROJECT_SOURCE_DIR}/tests/formats/fixtures")

sluice_add_program(fuzz_test SOURCES seeded_test.cc LIBRARIES sluice_fuzz_targets sluice_testing)
add_test(NAME fuzz COMMAND fuzz_test)

if(CMAKE_CXX_FLAGS MATCHES "fuzzer-no-link")
  execute_process(OUTPUT_VARIABLE libfuzzer OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND
    ${CMAKE_CXX_COMPILER} -print-file-name=libclang_rt.fuzzer_no_main-${CMAKE_SYSTEM_PROCESSOR}.a)
  sluice_add_program(fuzzer SOURCES libfuzzer/main.cc LIBRARIES sluice_fuzz_targets ${libfuzzer})
endif()
