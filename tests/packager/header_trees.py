"""Random trees of headers, and random edits to them.

Every header that is read, and every branch that is taken, adds a number to the constant `trace`.
"""

import os
import shutil

OWN = ["own0", "own1"]
EXTERNAL = ["ext0", "ext1"]
# Nothing searches the last three; they are reached through "..", an absolute path or a link.
FOLDERS = ["src", *OWN, *EXTERNAL, *EXTERNAL, "ext0/sub", ".", "aside", "aside/sub"]
FILES = ["a.h", "b.h", "c.h", "sub/a.h", "sub/b.h"]
FAR = ["../a.h", "../aside/b.h", "sub/../c.h", ".hidden/a.h", "./b.h"]
TIMES = [1_000_000, 2_000_000]

SOURCE = """struct Trace {{
  unsigned long long value;
  constexpr Trace operator<<(int next) const {{ return {{value * 1000003 + next}}; }}
}};
#define HAS(x) __has_include(x)
#define TEXT(x) #x
#define QUOTE(x) TEXT(x)
#define LAST 0
#define __device__ __attribute__((device))
#define __host__ __attribute__((host))
constexpr Trace trace = Trace{{1}}
{}
;
__attribute__((global)) void k() {{}}
"""


class Tree:
    def __init__(self, root, random):
        self.root = root
        self.random = random
        self.own, self.external = list(OWN), list(EXTERNAL)
        self.lists_depends = random.random() < 0.85
        # Such names make the cache preprocess every time, so most trees must do without them.
        self.pastes_far_names = random.random() < 0.15
        for folder in FOLDERS:
            (root / folder).mkdir(parents=True, exist_ok=True)
        for _ in range(random.randint(4, 10)):
            self.create()
        self.copy()
        self.source = SOURCE.format("\n".join(self.directive() for _ in range(4)))

    def entry(self):
        """The manifest's entry for the tree as it now is."""
        for folder in ["src", *OWN]:
            (self.root / folder).mkdir(exist_ok=True)
        if not (self.root / "src/k.cu").exists():
            (self.root / "src/k.cu").write_text(self.source)
        name = self.root.name
        listed = [path for path in self.files() if path.is_file() and self.lists_depends]
        return {
            "name": name,
            "source": f"{name}/src/k.cu",
            "entry": "k",
            "include_dirs": [f"{name}/{folder}" for folder in self.own],
            "external_include_dirs": [f"{name}/{folder}" for folder in self.external],
            "depends": [str(path.relative_to(self.root.parent)) for path in listed],
            "constants": {"trace": "trace.value", "last": "LAST"},
        }

    def number(self):
        return self.random.randrange(1, 1_000_000)

    def directive(self):
        pick = self.random.choice
        far = self.random.random() < 0.2
        name = pick([*FAR, f"{self.root}/aside/a.h"] if far else FILES)
        literal = pick([f'"{name}"', f'"{name}"', f"<{name}>"])
        macro = f"H{self.number()}"
        spellings = [("", literal), (f'#define {macro} "{name}"\n', macro)]
        if not far or self.pastes_far_names:
            spellings.append((f"#define {macro} {name[:-2]}\n", f"QUOTE({macro}.h)"))
        setup, operand = pick([spellings[0], *spellings])
        query = pick(["__has_include({})", "HAS({})", "__has_include(\\ \n{})"]).format(operand)
        include = f"#include {operand}"
        if self.random.random() < 0.1:
            query, include = f"__has_include_next({literal})", f"#include_next {literal}"
        if self.random.random() < 0.02:
            return setup + include
        body = pick(
            [include] * 4 + [f"<< {self.number()}", f"#undef LAST\n#define LAST {self.number()}"]
        )
        return f"{setup}#if {query}\n{body}\n#endif"

    def header(self):
        once = "#pragma once\n" if self.random.random() < 0.5 else ""
        inner = "\n".join(self.directive() for _ in range(self.random.randrange(3)))
        return f"{once}<< {self.number()}\n#if __INCLUDE_LEVEL__ < 5\n{inner}\n#endif\n"

    def files(self):
        return sorted(self.root.rglob("*.h"))

    def vacate(self, path):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)
        return path

    def place(self):
        """A free path where some directive might look."""
        name = self.random.choice([*FILES, *FILES, ".hidden/a.h"])
        path = self.root / self.random.choice(FOLDERS) / name
        for folder in reversed(path.parents):
            if not folder.is_dir():
                self.vacate(folder).mkdir()
        return self.vacate(path)

    def some_file(self):
        files = [path for path in self.files() if path.is_file()]
        return self.random.choice(files) if files else self.create()

    def write(self, path, text, time=None):
        path.write_text(text)
        time = time or self.random.choice(TIMES)
        os.utime(path, (time, time))
        return path

    def create(self):
        return self.write(self.place(), self.header())

    def rewrite(self):
        self.write(self.some_file(), self.header())

    def remove(self):
        self.some_file().unlink()

    def rename(self):
        old = self.some_file()
        text, time = old.read_text(), old.stat().st_mtime
        old.unlink()
        self.write(self.place(), text, time)

    def copy(self):
        text = self.some_file().read_text()
        self.write(self.place(), text)

    def touch(self):
        path = self.some_file()
        time = sum(TIMES) - path.stat().st_mtime
        os.utime(path, (time, time))

    def link_file(self):
        """The target may not exist yet."""
        target = self.root / self.random.choice(FOLDERS) / self.random.choice(FILES)
        path = self.place()
        if os.path.realpath(target) != os.path.realpath(path):
            path.symlink_to(os.path.realpath(target))

    def link_folder(self):
        path = self.root / self.random.choice(["ext1", "own0/sub", "src/sub"])
        self.vacate(path).symlink_to(self.root / self.random.choice(["aside", "ext0", "own1"]))

    def make_folder(self):
        self.place().mkdir()

    def remove_folder(self):
        self.vacate(self.root / self.random.choice([*EXTERNAL, "aside"]))

    def reorder(self):
        self.random.choice([self.own, self.external]).reverse()

    def toggle_depends(self):
        self.lists_depends = self.random.random() < 0.7

    def edit(self):
        """Makes one change, and returns its name."""
        edits = [self.create] * 5 + [self.remove, self.rename, self.copy, self.touch] * 2
        edits += [self.rewrite, self.link_file, self.link_folder, self.make_folder]
        edits += [self.remove_folder, self.reorder, self.toggle_depends]
        chosen = self.random.choice(edits)
        chosen()
        return chosen.__name__
