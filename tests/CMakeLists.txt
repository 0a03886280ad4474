find_package(Catch2 REQUIRED)

sluice_sources(support_sources support)
add_library(sluice_testing OBJECT ${support_sources})
sluice_set_warnings(sluice_testing)
target_link_libraries(sluice_testing PUBLIC sluice::sluice Catch2::Catch2)
target_include_directories(sluice_testing PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
# Tests spend their time in the library, and compile several times faster unoptimised.
target_compile_options(sluice_testing PUBLIC -O0)

# Each folder is one program, <folder>_test. Further arguments are libraries to link.
function(sluice_add_tests folder)
  sluice_sources(sources ${folder})
  sluice_add_program(${folder}_test SOURCES ${sources} LIBRARIES sluice_testing ${ARGN})
  add_test(NAME ${folder} COMMAND ${folder}_test)
endfunction()

sluice_add_tests(core)
sluice_add_tests(layers)
sluice_add_tests(train)
sluice_add_tests(matmul)
sluice_add_tests(convolution)
sluice_add_tests(math)

sluice_add_tests(formats)
target_compile_definitions(formats_test PRIVATE
  SLUICE_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/formats/fixtures")
if(TARGET sluice_command)
  sluice_add_tests(command sluice::io)
  add_dependencies(command_test sluice_command)
  target_compile_definitions(command_test PRIVATE SLUICE_COMMAND="$<TARGET_FILE:sluice_command>")
endif()
sluice_add_tests(array)
sluice_add_tests(graph)
sluice_add_tests(session)
sluice_add_tests(reductions)
