# What all of our targets share.

# Sources include "sluice/core/array.h", as users do, so the build tree links each folder there.
set(SLUICE_INCLUDE_DIR ${PROJECT_BINARY_DIR}/include)
file(MAKE_DIRECTORY ${SLUICE_INCLUDE_DIR}/sluice/proto)
foreach(folder core graph ops session io keras distributed)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${SLUICE_INCLUDE_DIR}/sluice/${folder} SYMBOLIC)
endforeach()

# Sets `variable` to the .cc files in the given folders.
function(sluice_sources variable)
  list(TRANSFORM ARGN APPEND /*.cc OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  set(${variable} ${sources} PARENT_SCOPE)
endfunction()

function(sluice_set_warnings target)
  # Inside another project, neither our warnings nor that project's apply to our sources.
  if(NOT PROJECT_IS_TOP_LEVEL)
    target_compile_options(${target} PRIVATE -w)
    return()
  endif()
  target_compile_options(${target} PRIVATE -Wall -Wextra
    $<$<BOOL:${SLUICE_WARNINGS_AS_ERRORS}>:-Werror>
    # GCC 12 reports these inside the standard library's inlined code, wrongly.
    $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict -Wno-maybe-uninitialized -Wno-array-bounds
                             -Wno-stringop-overflow -Wno-psabi>
    # Clang 19 reports that libstdc++ 12's stable_sort calls a deprecated function.
    $<$<CXX_COMPILER_ID:Clang>:-Wno-deprecated-declarations>)
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
    # It takes a reference into a node, as in `tensor.op().name()`, for one into the handle.
    target_compile_options(${target} PRIVATE -Wno-dangling-reference)
  endif()
endfunction()

# Settings for code that is part of a Sluice library.
function(sluice_configure_library target)
  sluice_set_warnings(${target})
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_compile_definitions(${target} PRIVATE SLUICE_BUILDING_LIBRARY)
  set(system)
  if(NOT PROJECT_IS_TOP_LEVEL)
    set(system SYSTEM)
  endif()
  target_include_directories(${target} ${system} PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<BUILD_INTERFACE:${SLUICE_INCLUDE_DIR}>)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_compile_options(${target} PRIVATE -fno-semantic-interposition)
  # Another project builds only the parts that it links.
  if(NOT PROJECT_IS_TOP_LEVEL AND NOT SLUICE_INSTALL)
    set_target_properties(${target} PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
endfunction()

# Makes the library that users know as sluice::<part> from the further arguments.
function(sluice_add_library target part)
  add_library(${target} ${ARGN})
  add_library(sluice::${part} ALIAS ${target})
  sluice_configure_library(${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${part}
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
endfunction()

# sluice_add_program(name SOURCES ... LIBRARIES ...)
function(sluice_add_program name)
  cmake_parse_arguments(arg "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(${name} ${arg_SOURCES})
  sluice_set_warnings(${name})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES})
endfunction()
