// A library that `record` and `--strict` preload into every process of the command. If the process
// is a compiler, it appends an "exec" event (see events.hpp). It replaces no function, and it uses
// only the C library, since it is loaded into programs of every kind.
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

constexpr const char* kEvents = "CUBINET_EVENTS";
// As in "g++", "g++-13" and "x86_64-conda-linux-gnu-c++".
constexpr const char* kCompilers = "?(*-)@(nvcc|ptxas|cc|c++|gcc|g++|clang|clang++)?(-[0-9]*)";

void add_field(FILE* line, const char* text) {
  std::fputc('\t', line);
  for (; *text != '\0'; ++text) std::fputc(*text == '\t' || *text == '\n' ? ' ' : *text, line);
}

// The C library passes main()'s arguments to constructors too.
[[gnu::constructor]] void report(int count, char** words) {
  const char* events = std::getenv(kEvents);
  if (events == nullptr || count < 1) return;
  const char* name = basename(words[0]);
  const bool is_compiler = fnmatch(kCompilers, name, FNM_EXTMATCH) == 0;
  if (!is_compiler && std::strcmp(name, "ninja") != 0) return;
  const int log = open(events, O_WRONLY | O_APPEND | O_CLOEXEC);
  // A compiler's own steps are not compiles of their own.
  if (is_compiler) unsetenv(kEvents);
  if (log < 0) return;

  char* text = nullptr;
  size_t size = 0;
  if (FILE* line = open_memstream(&text, &size)) {
    char folder[PATH_MAX];
    std::fputs("exec", line);
    add_field(line, getcwd(folder, sizeof folder) == nullptr ? "/" : folder);
    add_field(line, reinterpret_cast<const char*>(getauxval(AT_EXECFN)));
    for (int i = 0; i < count; ++i) add_field(line, words[i]);
    std::fputc('\n', line);
    std::fclose(line);
    // In one write, so that the lines of several processes do not mix.
    if (write(log, text, size) < 0) std::perror("cubinet: a compile was not reported");
    std::free(text);
  }
  close(log);
}

}  // namespace

// AddressSanitizer would refuse to start behind a preloaded library.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" [[gnu::visibility("default")]] const char* __asan_default_options() {
  return "verify_asan_link_order=0";
}
