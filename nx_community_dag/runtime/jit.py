"""The decorators that compile array-only functions with Numba."""

import contextlib
import functools
import hashlib
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, cast

import numba
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.extending import overload

# Without Numba's allocator (_nrt) arrays carry no reference counts, so passing a named tuple of
# them costs nothing. In exchange a kernel cannot allocate: its caller passes every array in.
_OPTIONS = frozendict(nogil=True, error_model="numpy", no_cfunc_wrapper=True, _nrt=False)
_RELATIVE_IMPORT = re.compile(r"^from (\.+)([\w.]*) import (\([^)]*|.*)", re.MULTILINE)


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    compiled = numba.njit(**_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # no writable directory: compile in every process
        compiled._cache = _KernelCache(function)
    return cast(F, compiled)


def subroutine[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that only kernels call."""
    return _compile_subroutine(function, forceinline=False)


def inline_subroutine[F: Callable[..., Any]](function: F) -> F:
    """Compile a subroutine of a hot loop into its callers."""
    return _compile_subroutine(function, forceinline=True)


def polymorphic_subroutine[F: Callable[..., Any]](
    modules: Mapping[type, ModuleType], *, inline: bool = False
) -> Callable[[F], F]:
    """Declare a subroutine that the named tuple class of its first argument selects.

    The implementation is the plain function of the same name in that class's module in `modules`.
    """

    def declare_function(declaration: F) -> F:
        def select_function(*types: Any) -> Any:
            return getattr(modules[types[0].instance_class], declaration.__name__)

        options = dict(_OPTIONS, forceinline=inline, pipeline_class=_SubroutineCompiler)
        overload(declaration, jit_options=options, strict=False)(select_function)
        return declaration

    return declare_function


def _compile_subroutine[F: Callable[..., Any]](function: F, *, forceinline: bool) -> F:
    options = dict(_OPTIONS, forceinline=forceinline, pipeline_class=_SubroutineCompiler)
    compiled = numba.njit(no_cpython_wrapper=True, **options)(function)
    # Numba would compile another copy for each constant that an argument starts out as.
    compiled.get_call_template = lambda arguments, keywords: type(compiled).get_call_template(
        compiled, tuple(map(numba.types.unliteral, arguments)), keywords
    )
    return cast(F, compiled)


class _SubroutineLibrary(JITCodeLibrary):  # type: ignore[misc]
    """LLVM code that is only linked into kernels, which optimise it and emit its machine code.

    Numba would do both for each subroutine too, and again at each level of its callers.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # caches a copy, which keeps its definitions
        for function in self.get_defined_functions():
            function.linkage = "available_externally"
        super()._finalize_final_module()


class _SubroutineCompiler(Compiler):  # type: ignore[misc]
    def __init__(self, typing_context: Any, target_context: Any, _: Any, *arguments: Any) -> None:
        library = _SubroutineLibrary(target_context.codegen(), "subroutine")
        super().__init__(typing_context, target_context, library, *arguments)


class _KernelCacheImpl(CompileResultCacheImpl):  # type: ignore[misc]
    """Names a kernel's cache files by the source of its module and of all that it imports.

    Numba checks only the kernel's own file, so it misses a changed subroutine, constant or named
    tuple. It also unpickles a stale index before that check, which fails on a renamed class.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._source_hash = _hash_sources(Path(function.__code__.co_filename))
        super().__init__(function)

    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        return f"{super().get_filename_base(fullname, abiflags)}-{self._source_hash}"


class _KernelCache(FunctionCache):  # type: ignore[misc]
    _impl_class = _KernelCacheImpl


@functools.cache
def _hash_sources(path: Path) -> str:
    """Return a hash of the module at `path` and, recursively, of its eager relative imports."""
    source = path.read_text(encoding="utf-8")
    digest = hashlib.sha256(source.encode())
    for dots, module, names in _RELATIVE_IMPORT.findall(source):
        base = path.parents[len(dots) - 1].joinpath(*module.split("."))
        imported = [base / name for name in re.findall(r"\w+", names)] if base.is_dir() else [base]
        for module_path in imported:
            digest.update(_hash_sources(module_path.with_suffix(".py")).encode())
    return digest.hexdigest()[:16]
