"""test_calls.py COMPILER: .ci/calls finds seeded cycles, and passes what points one way."""

import json
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

COMPILER = sys.argv.pop(1)
CALLS = Path(__file__).resolve().parents[2] / ".ci/calls"
INLINE = "static inline __attribute__((always_inline))"


class Calls(unittest.TestCase):
    def check(self, files, status, *parts, folder="."):
        root = Path(self.enterContext(tempfile.TemporaryDirectory()))
        for name, text in files.items():
            (root / name).parent.mkdir(exist_ok=True)
            (root / name).write_text(text)
        entries = [
            {"directory": str(root), "file": name, "command": f"{COMPILER} -O2 -o x.o -c {name}"}
            for name in files
            if name.endswith(".c")
        ]
        (root / "compile_commands.json").write_text(json.dumps(entries))
        words = [sys.executable, CALLS, ".", folder]
        done = subprocess.run(words, cwd=root, capture_output=True, text=True, check=False)
        self.assertEqual(done.returncode, status, done)
        for part in parts:
            self.assertIn(part, done.stdout + done.stderr)

    def test_a_cycle_of_three_is_named(self):
        files = {
            "a.c": "void b(void); static void hidden(void) { b(); } void a(void) { hidden(); }",
            "b.c": "void c(void); void b(void) { c(); }",
            "sub/c.c": "void a(void); void c(void) { a(); }",
        }
        self.check(files, 1, "a -> b: hidden uses b", "b -> sub/c", "sub/c -> a")
        self.check(files, 0, folder="sub")
        self.check(files, 1, "compiles nothing", folder="typo")
        self.check(files | {"sub/c.c": "void c(void) {}"}, 0, "all 2 dependencies")

    def test_an_inline_function_hides_no_cycle(self):
        files = {
            "a.h": f"{INLINE} int small(int x) {{ return x + 1; }}",
            "a.c": "int b(int); int a(int x) { return b(x); }",
            "b.c": '#include "a.h"\nint b(int x) { return small(x); }',
        }
        self.check(files, 1, "b -> a: b uses small")

    def test_a_header_is_one_with_its_file(self):
        files = {
            "a.h": f"int slow(int); {INLINE} int fast(int x) {{ return x ? slow(x) : 0; }}",
            "a.c": '#include "a.h"\nint slow(int x) { return fast(x - 1); }',
            "b.c": '#include "a.h"\nint b(int x) { return fast(x); }',
        }
        self.check(files, 0, "all 1 dependencies")

    def test_a_callback_is_fine_and_a_named_pointer_is_not(self):
        upper = "void run(void (*)(void)); void done(void) {} void a(void) { run(done); }"
        self.check({"a.c": upper, "b.c": "void run(void (*f)(void)) { f(); }"}, 0)
        lower = "void done(void); static void (*table[])(void) = {done};"
        lower += "void run(void (*f)(void)) { table[!f](); }"
        self.check({"a.c": upper, "b.c": lower}, 1, "b -> a: table uses done")


unittest.main()
