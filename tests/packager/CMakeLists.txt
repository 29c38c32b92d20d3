# One CTest test for each file, so that they run side by side.
file(GLOB files CONFIGURE_DEPENDS test_*.py)
foreach(file IN LISTS files)
  cmake_path(GET file STEM name)
  string(REPLACE test_ packager. name ${name})
  cubinet_add_pytest(${name} ${file})
endforeach()

add_executable(packager_scheduling_test scheduling.cpp)
target_link_libraries(packager_scheduling_test PRIVATE cubinet_test_main cubinet_build)
cubinet_add_test(packager.scheduling COMMAND packager_scheduling_test)

add_executable(usage_workload workload.cpp)
target_link_libraries(usage_workload PRIVATE cubinet_build)
