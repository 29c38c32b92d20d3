"""Random Triton sources, and random edits to all that they read.

The kernel stores a number that is made of several terms. Each takes its value in another way, when
the source is imported or when the manifest's expression is evaluated.
"""

import os

SOURCE = """import importlib, json, os, pathlib, pkgutil
import triton, triton.language as tl
import helper

HERE = pathlib.Path(__file__).parent
EARLY = {}

@triton.jit
def store(p, VALUE: tl.constexpr):
    tl.store(p, VALUE + helper.OFFSET)
"""
# Each term, with the inputs that can change it.
TERMS = {
    "json.loads((HERE / 'a.txt').read_text())": ["src/a.txt"],
    "int(pkgutil.get_data('helper', 'b.txt'))": ["src/b.txt"],
    "sum((HERE / 'a.txt').read_bytes())": ["src/a.txt"],
    "int((HERE / '../library/c.txt').read_text())": ["library/c.txt"],
    "importlib.import_module('tuning').VALUE": ["library/tuning.py"],
    "int((HERE / 'flag').exists())": ["src/flag"],
    "len(os.listdir(HERE / '../library'))": ["library/flag"],
    "int(os.environ.get('PASSED', 0))": ["PASSED"],
    "int(os.getenv('WITHHELD', 0))": ["WITHHELD"],
}
DATA = ["src/a.txt", "src/b.txt"]
MODULES = {
    "src/helper.py": "import triton.language as tl\nOFFSET = tl.constexpr({})",
    "library/tuning.py": "VALUE = {}",
}


class PythonTree:
    def __init__(self, root, random, env):
        self.root, self.random, self.env = root, random, env
        for folder in "src", "library":
            (root / folder).mkdir(parents=True)
        for name in *DATA, *MODULES, "library/c.txt":
            self.change(name)
        terms = random.sample(sorted(TERMS), 4)
        self.inputs = [name for term in terms for name in TERMS[term]]
        self.late = f"EARLY + 100 * {terms[0]} + 1000 * {terms[1]}"
        (root / "src/k.py").write_text(SOURCE.format(f"{terms[2]} + 10 * {terms[3]}"))

    def entry(self):
        name = self.root.name
        return {
            "name": name,
            "compiler": "triton",
            "source": f"{name}/src/k.py",
            "entry": "store",
            "signature": {"p": "*i32"},
            "defines": {"VALUE": self.late},
            "depends": [f"{name}/{file}" for file in DATA],
            "external_include_dirs": [f"{name}/library"],
        }

    def edit(self):
        """Returns what it did."""
        name = self.random.choice([*self.inputs, *self.inputs, "src/helper.py", "swap", "ends"])
        first, second = (self.root / file for file in DATA)
        if name == "swap":
            content = first.read_bytes()
            first.write_bytes(second.read_bytes())
            second.write_bytes(content)
        elif name == "ends":
            first.write_bytes(first.read_bytes().replace(b"\n", b"\r\n"))
        else:
            self.change(name)
        return name

    def change(self, name):
        value, path = self.random.randrange(1, 1000), self.root / name
        if name.isupper():
            if self.env.pop(name, None) is None:
                self.env[name] = str(value)
        elif path.name == "flag" and path.exists():
            path.unlink()
        else:
            path.write_text(MODULES.get(name, "{}").format(value) + "\n")
            os.utime(path, (1_000_000, 1_000_000))
