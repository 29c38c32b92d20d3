find_package(CLI11 2.1 REQUIRED)
find_package(fmt 9 REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)
pkg_check_modules(md REQUIRED IMPORTED_TARGET libmd)
pkg_check_modules(lz4 REQUIRED IMPORTED_TARGET liblz4)
pkg_check_modules(zlib REQUIRED IMPORTED_TARGET zlib)

# `build` and `record` use `common`, and do not know each other. `cli` uses all three.
foreach(folder common build record cli)
  add_subdirectory(${folder})
endforeach()

# The JITs' files give their functions the same names, and tools.cpp has a `Layout` of its own.
file(GLOB jits CONFIGURE_DEPENDS record/jits/*.cpp)
set_source_files_properties(${jits} record/tools.cpp DIRECTORY record
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
