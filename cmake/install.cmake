# `cmake --install` and `cpack`: libraries, public headers, and files for CMake and pkg-config.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/Sluice)
get_target_property(library_type sluice TYPE)
string(COMPARE EQUAL ${library_type} STATIC_LIBRARY SLUICE_IS_STATIC)
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX}
  OUTPUT_VARIABLE pc_includedir)
file(RELATIVE_PATH pc_to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})

# Installs sluice::<part>, if it is built. ABOVE is the part that it builds on. The rest is what
# linking it statically takes: pkg-config MODULES, other LIBS, and the DEBIAN packages of both.
function(sluice_install_part part)
  if(NOT TARGET sluice::${part})
    return()
  endif()
  cmake_parse_arguments(arg "" "ABOVE" "MODULES;LIBS;DEBIAN" ${ARGN})
  get_target_property(target sluice::${part} ALIASED_TARGET)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH $ORIGIN)
  install(TARGETS ${target} EXPORT targets-${part} INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT targets-${part} NAMESPACE sluice:: DESTINATION ${package_dir})

  string(REPLACE _ - pc_name ${target})
  set(pc_requires ${arg_ABOVE})
  set(pc_libs -l${target})
  if(SLUICE_IS_STATIC)
    list(APPEND pc_requires ${arg_MODULES})
    list(APPEND pc_libs ${arg_LIBS})
    set(debian_packages ${debian_packages} ${arg_DEBIAN} PARENT_SCOPE)
  endif()
  list(JOIN pc_requires ", " pc_requires)
  list(JOIN pc_libs " " pc_libs)
  configure_file(cmake/sluice.pc.in ${pc_name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${pc_name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
  string(STRIP "${SLUICE_PARTS} ${part}" parts)
  set(SLUICE_PARTS ${parts} PARENT_SCOPE)
endfunction()

list(TRANSFORM SLUICE_ABSEIL_PARTS PREPEND absl_ OUTPUT_VARIABLE abseil_modules)
sluice_install_part(sluice
  MODULES ${abseil_modules} libhwy protobuf
  LIBS -lleveldb -pthread
  DEBIAN libabsl-dev libhwy-dev libleveldb-dev libprotobuf-dev)
sluice_install_part(io ABOVE sluice
  MODULES hdf5 libcrypto libcurl libdeflate libpng libzip matio
  DEBIAN "libcurl4-openssl-dev | libcurl-dev" libdeflate-dev libhdf5-dev libmatio-dev libpng-dev
         libssl-dev libzip-dev pkgconf)
sluice_install_part(keras ABOVE sluice-io)
sluice_install_part(mpi ABOVE sluice MODULES ompi-c DEBIAN libopenmpi-dev)

install(CODE "set(include_dir \"${CMAKE_INSTALL_INCLUDEDIR}\")")
install(SCRIPT cmake/install_headers.cmake)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/libsluice-dev RENAME copyright)

if(TARGET sluice_command)
  if(NOT SLUICE_IS_STATIC)
    file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
    set_target_properties(sluice_command PROPERTIES INSTALL_RPATH $ORIGIN/${bin_to_lib})
  endif()
  install(TARGETS sluice_command)
endif()

configure_package_config_file(cmake/SluiceConfig.cmake.in SluiceConfig.cmake
  INSTALL_DESTINATION ${package_dir})
write_basic_package_version_file(SluiceConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/SluiceConfig.cmake ${PROJECT_BINARY_DIR}/SluiceConfigVersion.cmake
  DESTINATION ${package_dir})
install(DIRECTORY cmake/dependencies DESTINATION ${package_dir})

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_NAME libsluice-dev)
  set(CPACK_PACKAGE_CONTACT "The Sluice project")
  set(CPACK_PACKAGE_DESCRIPTION "Libraries and headers to build, train, save and run graphs.")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
  # dpkg-shlibdeps adds what the command and any shared libraries load.
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  list(JOIN debian_packages ", " CPACK_DEBIAN_PACKAGE_DEPENDS)
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "gnuplot-nox | gnuplot, graphviz, openmpi-bin")
  include(CPack)
endif()
