# Writes the definition of embedded_files() to OUTPUT, from the folder AGENT and the file WATCHER.
cmake_minimum_required(VERSION 3.25)
function(embed path file)
  file(READ ${file} hex HEX)
  string(LENGTH "${hex}" digits)
  string(REGEX REPLACE ".." "\\\\x\\0" text "${hex}")
  string(APPEND rows "    {\"${path}\", {\"${text}\", ${digits} / 2}},\n")
  return(PROPAGATE rows)
endfunction()

file(GLOB_RECURSE sources RELATIVE ${AGENT} ${AGENT}/*.py)
list(REMOVE_ITEM sources sitecustomize.py)
foreach(source IN LISTS sources)
  embed(python/cubinet_agent/${source} ${AGENT}/${source})
endforeach()
embed(python/sitecustomize.py ${AGENT}/sitecustomize.py)
embed(watcher.so ${WATCHER})

file(WRITE ${OUTPUT} "#include \"record/embedded.hpp\"
std::span<const cubinet::EmbeddedFile> cubinet::embedded_files() {
  static constexpr EmbeddedFile files[] = {\n${rows}  };
  return files;
}
")
