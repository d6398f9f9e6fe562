"""What this processor and its C library offer."""

import ctypes
from functools import cache

import llvmlite.binding as llvm

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()

_FEATURES = llvm.get_host_cpu_features()
LANES = 8 if _FEATURES.get("avx512f") else 4
PROCESSOR = (llvm.get_process_triple(), llvm.get_host_cpu_name(), _FEATURES.flatten())


def target_machine() -> llvm.TargetMachine:
    triple, cpu, features = PROCESSOR
    return llvm.Target.from_triple(triple).create_target_machine(
        cpu=cpu, features=features, reloc="static", codemodel="jitdefault", jit=True
    )


@cache
def vector_library() -> ctypes.CDLL | None:
    """Return glibc's vector `sin`, `exp` and so on. Elsewhere they are called lane by lane."""
    if not _FEATURES.get("avx2"):
        return None
    try:
        llvm.load_library_permanently("libmvec.so.1")
    except RuntimeError:
        return None
    return ctypes.CDLL("libmvec.so.1")


def vector_symbol(function: str, arguments: int) -> str | None:
    symbol = f"_ZGV{'e' if LANES == 8 else 'd'}N{LANES}{'v' * arguments}_{function}"
    return symbol if hasattr(vector_library(), symbol) else None
