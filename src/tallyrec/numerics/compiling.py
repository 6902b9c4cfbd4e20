"""Compiling a kernel on its first call, with Numba's cache made safe to rely on.

Numba compiles a cached function again only when that function's own file changes. So the names of the cache's
files carry a digest of the other code that a kernel may call: ``primitives``, and its family's ``kernels``.

Numba numbers one function's entries in a shared index, without a lock. Two machines that write at once may
take the same number, and then one runs the other's code. So the digest covers the processor too.

Numba also runs whatever its files hold, and damaged machine code would end the process. So each kernel's
files have a checksum beside them, and are deleted if they do not match it.
"""

import hashlib
import logging
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding
from numba.core import event  # documented as Numba's Event API

from tallyrec.numerics.threads import stop_if_abandoned

Kernel = Callable[..., Any]
"""A function that Numba compiles. Numba checks the types of its arguments, and mypy does not."""

_njit: Callable[..., Any] = numba.njit

log = logging.getLogger(__name__)


def compile_cached(function: Kernel, options: Mapping[str, object]) -> Kernel:
    """``numba.njit(function, cache=True, **options)``, for Python to call.

    A cache that cannot be read or written costs only a compilation.
    """
    return _CachedKernel(function, options).call


class _CachedKernel:
    """A compiled function and its files in Numba's cache."""

    def __init__(self, function: Kernel, options: Mapping[str, object]) -> None:
        source = Path(function.__code__.co_filename)
        function.__qualname__ += f"_{_source_digest(source.parent, repr([options, _target()]))}"
        self._name = f"{source.stem}.{function.__qualname__}"  # Numba's files start with this
        self._compile_uncached = lambda: _njit(function, **options)
        self._is_checked = False
        self._n_signatures = 0  # those that the checksum covers
        self._folder: Path | None = None
        try:
            self._dispatcher = _njit(function, cache=True, **options)
            self._folder = Path(self._dispatcher.stats.cache_path)
        except (RuntimeError, OSError) as error:  # no cache folder is writable
            self._stop_caching(error)

    def call(self, *arguments: object) -> object:
        """Run the kernel, after loading or compiling it if these types of arguments are new."""
        folder = self._folder
        if folder is None:
            return self._dispatcher(*arguments)
        try:
            if not self._is_checked:
                self._delete_if_damaged(folder)
            result = self._dispatcher(*arguments)
        except InterruptedError:
            raise
        except OSError as error:  # from the cache, and so before the kernel ran
            self._stop_caching(error)
            return self._dispatcher(*arguments)
        if len(self._dispatcher.overloads) > self._n_signatures:
            self._record_checksum(folder)
        return result

    def _stop_caching(self, error: Exception) -> None:
        log.debug("The kernel %s cannot be cached: %r", self._name, error)
        self._dispatcher = self._compile_uncached()
        self._folder = None

    def _delete_if_damaged(self, folder: Path) -> None:
        if not self._matches_checksum(folder):
            for path in self._files(folder):
                path.unlink(missing_ok=True)
        self._is_checked = True

    def _record_checksum(self, folder: Path) -> None:
        self._n_signatures = len(self._dispatcher.overloads)
        with suppress(OSError):  # the next process then compiles again
            if not self._matches_checksum(folder):
                (folder / f"{self._name}.crc").write_bytes(self._checksum(folder))

    def _matches_checksum(self, folder: Path) -> bool:
        try:
            return (folder / f"{self._name}.crc").read_bytes() == self._checksum(folder)
        except FileNotFoundError:
            return False

    def _checksum(self, folder: Path) -> bytes:
        return b" ".join(b"%08x" % zlib.crc32(path.read_bytes()) for path in self._files(folder))

    def _files(self, folder: Path) -> list[Path]:
        """The kernel's index, and its machine code for each signature."""
        return sorted(folder.glob(f"{self._name}-*.nb[ic]"))


@cache
def _target() -> list[object]:
    """All that decides which instructions the compiler may use: its version, the host, and any overrides."""
    overrides = [getattr(numba.config, name) for name in ("CPU_NAME", "CPU_FEATURES", "ENABLE_AVX")]
    features = ""
    with suppress(RuntimeError):  # LLVM cannot list them on every system, and Numba then assumes none
        features = binding.get_host_cpu_features().flatten()
    return [numba.__version__, binding.get_process_triple(), binding.get_host_cpu_name(), features, overrides]


@cache
def _source_digest(folder: Path, options: str) -> str:
    """A digest of the compiler's options, and of all the code that a kernel in ``folder`` may call."""
    paths = sorted(Path(__file__).with_name("primitives").glob("*.py"))
    if folder.name == "kernels":
        paths += sorted(folder.glob("*.py"))
    digest = hashlib.sha256(options.encode())
    for path in paths:
        digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


class _CompilationListener(event.Listener):
    """Explains the first wait for a kernel, and lets Ctrl-C end a compilation on a thread of a pool."""

    has_logged = False

    def on_start(self, started: event.Event) -> None:
        if started.kind == "numba:run_pass":
            stop_if_abandoned()
        elif not self.has_logged and started.data["dispatcher"].py_func.__module__.startswith("tallyrec."):
            self.has_logged = True
            log.info("Compiling kernels for this machine; later runs reuse them.")

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _CompilationListener())
event.register("numba:run_pass", _CompilationListener())
