# A project of a user's, which scripts/check-install builds outside the checkout.

cmake_minimum_required(VERSION 3.22)
project(Consumer LANGUAGES CXX)

set(PARTS "" CACHE STRING "Components to use beside the engine")
set(GIT_URL "" CACHE STRING "Where to fetch Sluice from, if it isn't installed")
set(GIT_TAG "" CACHE STRING "The commit to fetch")
add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Werror)

if(GIT_URL)
  include(FetchContent)
  FetchContent_Declare(sluice GIT_REPOSITORY ${GIT_URL} GIT_TAG ${GIT_TAG})
  FetchContent_MakeAvailable(sluice)
else()
  find_package(Sluice 0.1 REQUIRED ${PARTS})
endif()

# Its own schema has the file name of one of Sluice's, and a message name of TensorFlow's.
find_package(Protobuf REQUIRED)
protobuf_generate_cpp(schema_source schema_header graph.proto)
set_source_files_properties(${schema_source} PROPERTIES COMPILE_OPTIONS -w)

add_executable(train train.cc ${schema_source})
target_include_directories(train SYSTEM PRIVATE ${PROJECT_BINARY_DIR})
target_link_libraries(train PRIVATE sluice::sluice protobuf::libprotobuf)

if(PARTS)
  add_executable(fit fit.cc)
  target_link_libraries(fit PRIVATE sluice::keras sluice::mpi)
endif()
