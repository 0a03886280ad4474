# Run while installing. A header is public if one of these leads to it: the API, and what a program
# needs to define an op of its own.
set(pending sluice.h graph/backward.h graph/build.h graph/flow.h graph/kernel.h graph/op_def.h)

cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH root)
cmake_path(ABSOLUTE_PATH include_dir BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX})
set(installed)
while(pending)
  list(POP_FRONT pending header)
  set(source ${root}/${header})
  if(header STREQUAL "sluice.h")
    set(source ${root}/include/sluice/sluice.h)
  endif()
  cmake_path(GET header PARENT_PATH folder)
  file(INSTALL ${source} DESTINATION ${include_dir}/sluice/${folder})
  list(APPEND installed ${header})

  file(STRINGS ${source} included REGEX "^#include \"sluice/")
  list(TRANSFORM included REPLACE "^#include \"sluice/([^\"]+)\".*" "\\1")
  list(APPEND pending ${included})
  list(REMOVE_DUPLICATES pending)
  list(REMOVE_ITEM pending ${installed})
endwhile()
