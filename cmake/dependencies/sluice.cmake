# What sluice::sluice links. Like its neighbours, this file is also installed, because a program
# that links the static library needs the same targets.

find_package(absl REQUIRED)
find_package(hwy REQUIRED)
find_package(Threads REQUIRED)

# Current protobuf releases bring a config file, which knows their dependencies; Debian's doesn't.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf REQUIRED)
endif()

# LevelDB reads the index of a TensorFlow checkpoint. Its CMake package needs snappy's headers too.
if(NOT TARGET sluice::leveldb)
  find_library(LEVELDB_LIBRARY leveldb REQUIRED)
  add_library(sluice::leveldb UNKNOWN IMPORTED)
  set_target_properties(sluice::leveldb PROPERTIES IMPORTED_LOCATION ${LEVELDB_LIBRARY})
endif()
