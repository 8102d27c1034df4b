"""Kernels on disk, each case in a process of its own, on a kernel small enough to compile in a moment."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import facefit
from facefit._native import kernel_cache
from facefit._native.jit import compile_kernels

PACKAGE = Path(facefit.__file__).parent
PROGRAM = """
import sys
from numba import types
from facefit._native.jit import kernel

GAIN = 2

@kernel(types.intp)
def scaled(value):
    return GAIN * value

exec(sys.argv[1])
scaled.load()
print(scaled.dispatcher(21))
"""


@pytest.fixture
def program(tmp_path):
    """Runs it after some statements; gives what it printed, and whether it compiled."""
    (tmp_path / "program.py").write_text(PROGRAM)

    def run(before="pass"):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        done = subprocess.run(
            [sys.executable, tmp_path / "program.py", before], capture_output=True, text=True, env=environment
        )
        assert done.returncode == 0, done.stderr
        return int(done.stdout), "compiling" in done.stderr

    return run


def test_a_damaged_file_is_replaced_and_an_edit_is_noticed(program, tmp_path):
    assert program() == (42, True)
    (file,) = tmp_path.rglob("*.kernel")
    whole = file.read_bytes()
    for damaged in (b"", whole[: len(whole) // 2], whole[:-2000] + bytes(2000)):
        file.write_bytes(damaged)
        assert program() == (42, True)
    assert program() == (42, False)
    (tmp_path / "program.py").write_text(PROGRAM.replace("GAIN = 2", "GAIN = 3"))
    assert program() == (63, True)


@pytest.mark.parametrize(("method", "error"), [("write_bytes", "ENOSPC"), ("replace", "EACCES")])
def test_a_failed_write_costs_only_time(program, tmp_path, method, error):
    """A full disk; and Windows, which refuses to replace a file that another process is reading."""
    fail = f"def fail(*_): raise OSError(errno.{error}, 'refused')"
    assert program(f"import errno, pathlib\n{fail}\npathlib.Path.{method} = fail") == (42, True)
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_kernels_are_read_from_a_folder_that_cannot_be_written(program):
    """As in an image that root built, and another user runs. Permissions would not stop a test that root runs."""
    program()
    refuse = """
def refuse(event, details):
    if event == "os.mkdir" or event == "open" and details[2] & 3 and "cache" in str(details[0]):
        raise PermissionError(13, "read-only")
sys.addaudithook(refuse)
"""
    assert program(refuse) == (42, False)


def test_a_file_that_cannot_be_read_is_a_miss(program, tmp_path):
    program()
    (file,) = tmp_path.rglob("*.kernel")
    file.unlink()
    file.mkdir()
    assert program() == (42, True)


def test_every_module_with_compiled_code_is_in_the_key():
    compiled = {
        ".".join(path.relative_to(PACKAGE).with_suffix("").parts)
        for path in PACKAGE.rglob("*.py")
        if re.search(r"^@(kernel|inner|primitive)\b", path.read_text(encoding="utf-8"), re.MULTILINE)
    }
    assert {"tracking.smoothing", "tracking.scene_cuts"} <= compiled <= set(kernel_cache.KERNEL_MODULES)


def test_no_kernel_reads_a_constant_from_outside_the_key():
    for name in kernel_cache.KERNEL_MODULES:
        text = (PACKAGE / f"{name.replace('.', '/')}.py").read_text(encoding="utf-8")
        compiled = "".join(
            re.findall(r"^@(?:kernel|inner)\b.*?(?=\n\n\n|\Z)", text, re.MULTILINE | re.DOTALL)
        )
        for module, names in re.findall(r"^from facefit\.(\S+) import (\([^)]*\)|.*)", text, re.MULTILINE):
            used = [constant for constant in re.findall(r"\b[A-Z_]{2,}\b", names) if constant in compiled]
            assert not used or module in kernel_cache.KERNEL_MODULES, f"{name} compiles in {module}.{used[0]}"


def test_the_command_leaves_every_kernel_on_disk(run):
    status, _, log = run("compile")
    assert status == 0 and "kernels are ready" in log
    assert all(kernel.cache.path.is_file() for kernel in compile_kernels())
