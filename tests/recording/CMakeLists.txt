# These use the package as tests/wheels installs it. Each file is a CTest test of its own.
set(site ${PROJECT_BINARY_DIR}/tests/wheels/site)
file(GLOB files CONFIGURE_DEPENDS test_*.py)
foreach(path IN LISTS files ITEMS gpu)
  cmake_path(GET path STEM name)
  string(REPLACE test_ "" name recording.${name})
  cubinet_add_pytest(${name} ${path})
  set_tests_properties(${name} PROPERTIES FIXTURES_REQUIRED site
    ENVIRONMENT_MODIFICATION PYTHONPATH=path_list_prepend:${site})
  set_property(TEST ${name} APPEND PROPERTY ENVIRONMENT
    CUBINET_NEWEST_SITE=${PROJECT_BINARY_DIR}/newest)
endforeach()
