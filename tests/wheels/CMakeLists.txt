# The tests import the package as a wheel would install it, made from this build's binaries.
set(site ${CMAKE_CURRENT_BINARY_DIR}/site)
add_test(NAME wheels.install COMMAND ${CMAKE_COMMAND} -DPYTHON=${CUBINET_PYTHON}
  -DSOURCE=${PROJECT_SOURCE_DIR} -DBUILD=${PROJECT_BINARY_DIR} -DSITE=${site}
  -P ${CMAKE_CURRENT_SOURCE_DIR}/install.cmake)
set_tests_properties(wheels.install PROPERTIES FIXTURES_SETUP site)

function(add_wheel_test name)
  cubinet_add_pytest(wheels.${name} ${ARGN})
  set_tests_properties(wheels.${name} PROPERTIES FIXTURES_REQUIRED site)
  set_property(TEST wheels.${name} APPEND PROPERTY ENVIRONMENT_MODIFICATION
    PYTHONPATH=path_list_prepend:${site} PATH=path_list_prepend:${site}/bin)
endfunction()

add_wheel_test(package . --ignore=${CMAKE_CURRENT_SOURCE_DIR}/gpu
  --ignore=${CMAKE_CURRENT_SOURCE_DIR}/pytorch)
foreach(folder gpu pytorch)
  add_wheel_test(${folder} ${folder})
  set_property(TEST wheels.${folder} APPEND PROPERTY FIXTURES_REQUIRED kernel_archives)
  set_property(TEST wheels.${folder} APPEND PROPERTY ENVIRONMENT
    CUBINET_PATH=${PROJECT_BINARY_DIR}/kernels.cubinet)
endforeach()

# A module by which the tests read the stand-in's record of launches.
add_library(stand_in_record MODULE record.cpp)
target_include_directories(stand_in_record PRIVATE ..)
target_compile_options(stand_in_record PRIVATE -O0)
target_link_libraries(stand_in_record PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(stand_in_record PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CUBINET_STAND_IN_DIR})

add_library(torch_stand_in MODULE torch_stand_in.cpp)
target_link_libraries(torch_stand_in PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(torch_stand_in PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CUBINET_STAND_IN_DIR})
