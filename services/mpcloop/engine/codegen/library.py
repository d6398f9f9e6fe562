"""Compile modules of kernels, keep their object code on disk, and load it."""

import hashlib
import json
import logging
import os
import tempfile
import threading
import zipfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import casadi as ca
import llvmlite
import llvmlite.binding as llvm
import platformdirs

from mpcloop.engine.codegen.target import PROCESSOR, target_machine, vector_library

Builder = Callable[[], tuple[str, dict[str, Any]]]  # returns LLVM IR, and JSON data to keep with it

_log = logging.getLogger(__name__)
_lock = threading.RLock()  # neither CasADi's symbols nor LLVM's context may be shared by threads
_loaded: dict[str, "Library"] = {}  # never unloaded: a kernel may be running in another thread


class Library:
    def __init__(self, code: bytes, facts: dict[str, Any]) -> None:
        self.facts = facts
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()

    def address(self, kernel: str) -> int:
        with _lock:
            return self._engine.get_function_address(kernel)


def cache_folder() -> Path:
    return Path(os.environ.get("MPCLOOP_CACHE") or platformdirs.user_cache_dir("mpcloop"))


@cache
def source_digest(pattern: str = "engine/*/*.py") -> str:
    """Changes whenever these files of the package do: by default, all that is or writes kernels."""
    sources = sorted(Path(__file__).parents[2].glob(pattern))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def load(key: str, build: Builder) -> Library:
    """Return the library for `key`, building it only if this machine has not done so before."""
    with _lock:
        libc = vector_library() and os.confstr("CS_GNU_LIBC_VERSION")
        tools = (ca.__version__, llvmlite.__version__, libc)
        name = hashlib.sha256(repr((key, source_digest(), PROCESSOR, tools)).encode()).hexdigest()
        if name not in _loaded:
            path = cache_folder() / f"{name[:32]}.zip"
            _loaded[name] = Library(*(_read(path) or _compile(build, path)))
        return _loaded[name]


def _read(path: Path) -> tuple[bytes, dict[str, Any]] | None:
    try:
        with zipfile.ZipFile(path) as archive:  # its checksums catch a damaged file
            return archive.read("kernels.o"), json.loads(archive.read("facts.json"))
    except (OSError, KeyError, zipfile.BadZipFile):
        return None


def _compile(build: Builder, path: Path) -> tuple[bytes, dict[str, Any]]:
    text, facts = build()
    machine, module = target_machine(), llvm.parse_assembly(text, llvm.create_context())
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    code, stored_facts = machine.emit_object(module), json.dumps(facts)
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            with zipfile.ZipFile(Path(folder, path.name), "w") as archive:
                archive.writestr("kernels.o", code)
                archive.writestr("facts.json", stored_facts)
            os.replace(Path(folder, path.name), path)
    except OSError as error:
        _log.warning("compiled code cannot be cached (set MPCLOOP_CACHE to a folder): %s", error)
    return code, json.loads(stored_facts)
