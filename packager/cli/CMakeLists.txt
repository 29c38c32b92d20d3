# The report's page, with its style and scripts, is compiled in.
foreach(file page.css page.js treemap.js page.html)
  string(MAKE_C_IDENTIFIER ${file} name)
  file(READ report/${file} ${name})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS report/${file})
endforeach()
string(CONFIGURE "${page_html}" page @ONLY)
file(CONFIGURE OUTPUT report_page.hpp @ONLY
  CONTENT "inline constexpr const char* kReportPage = R\"page(@page@)page\";\n")

set(verbs
  build.cpp cache.cpp diff.cpp doctor.cpp dump.cpp extract.cpp filter.cpp header.cpp hold.cpp
  import.cpp keygen.cpp load.cpp lock.cpp ls.cpp merge.cpp  place_wheels.cpp
  plan.cpp push.cpp record.cpp report.cpp run.cpp select.cpp sign.cpp verify.cpp)
add_executable(cubinet_command ${verbs}
  cache_limit.cpp command_line.cpp main.cpp output.cpp packing.cpp project_options.cpp recorded.cpp replaying.cpp
  report/recorded.cpp report/render.cpp report/summary.cpp run_report.cpp start_options.cpp
  thinning.cpp)
set_target_properties(cubinet_command PROPERTIES OUTPUT_NAME cubinet)
target_compile_definitions(cubinet_command PRIVATE CUBINET_VERSION="${PROJECT_VERSION}")
target_include_directories(cubinet_command PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(cubinet_command PRIVATE cubinet_build cubinet_record CLI11::CLI11)
