# The report's page, with its style and scripts, is compiled in.
foreach(file page.css page.js treemap.js page.html)
  string(MAKE_C_IDENTIFIER ${file} name)
  file(READ report/${file} ${name})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS report/${file})
endforeach()
string(CONFIGURE "${page_html}" page @ONLY)
file(CONFIGURE OUTPUT report_page.hpp @ONLY
  CONTENT "inline constexpr const char* kReportPage = R\"page(@page@)page\";\n")

add_executable(cubinet_command
  build.cpp cache_limit.cpp command_line.cpp diff.cpp dump.cpp extract.cpp inspect.cpp machine.cpp
  main.cpp output.cpp packing.cpp recorded.cpp recording.cpp repack.cpp report/recorded.cpp
  report/render.cpp report/summary.cpp signing.cpp start.cpp wheels.cpp)
set_target_properties(cubinet_command PROPERTIES OUTPUT_NAME cubinet)
target_compile_definitions(cubinet_command PRIVATE CUBINET_VERSION="${PROJECT_VERSION}")
target_include_directories(cubinet_command PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(cubinet_command PRIVATE cubinet_build cubinet_record CLI11::CLI11)
