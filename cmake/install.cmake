# What `cmake --install` and the wheel hold, and the names by which other projects use it.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
include(${CMAKE_CURRENT_LIST_DIR}/cubinet_add_archive.cmake)

add_executable(cubinet::command ALIAS cubinet_command)
add_library(cubinet::cubinet ALIAS cubinet)
add_library(cubinet::ops ALIAS cubinet_ops)
set_target_properties(cubinet_command PROPERTIES EXPORT_NAME command)
set_target_properties(cubinet_ops PROPERTIES EXPORT_NAME ops INSTALL_RPATH $ORIGIN)

# A wheel cannot hold links, and pkg-config's -l flags need them.
if(SKBUILD)
  set(links NAMELINK_SKIP)
else()
  file(RELATIVE_PATH up_to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
  foreach(name cubinet cubinet-ops)
    configure_file(${CMAKE_CURRENT_LIST_DIR}/${name}.pc.in ${name}.pc @ONLY)
    install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
  endforeach()
endif()

install(TARGETS cubinet_command cubinet cubinet_ops EXPORT cubinet
  LIBRARY ${links}
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
if(TARGET cubinet_standalone)
  add_library(cubinet::static ALIAS cubinet_standalone)
  set_target_properties(cubinet_standalone PROPERTIES EXPORT_NAME static)
  install(TARGETS cubinet_standalone EXPORT cubinet INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
endif()
install(FILES runtime/include/cubinet.h runtime/include/cubinet.hpp
  runtime/include/cubinet_fields.hpp runtime/include/cubinet_launcher.hpp
  kernels/include/cubinet_ops.h TYPE INCLUDE)

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/cubinet)
write_basic_package_version_file(cubinet-config-version.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT cubinet NAMESPACE cubinet:: FILE cubinet-targets.cmake DESTINATION ${package})
install(FILES cmake/cubinet-config.cmake cmake/cubinet_add_archive.cmake cmake/archive.c.in
  cmake/archive.h.in ${PROJECT_BINARY_DIR}/cubinet-config-version.cmake DESTINATION ${package})

# The shipped manifest names its sources by relative path, so the folders keep their places.
install(DIRECTORY manifest DESTINATION ${CMAKE_INSTALL_DATADIR}/cubinet)
install(DIRECTORY kernels/abi kernels/device DESTINATION ${CMAKE_INSTALL_DATADIR}/cubinet/kernels)

# A wheel has these in its metadata.
if(NOT SKBUILD)
  install(FILES LICENSE THIRD_PARTY_NOTICES DESTINATION ${CMAKE_INSTALL_DATADIR}/cubinet/licenses)
endif()
