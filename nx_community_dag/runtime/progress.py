"""Progress bars, and the notice that kernels are compiling."""

import contextlib
import functools
import sys
import threading
import warnings
from collections.abc import Iterator

from numba.core import event
lazy from tqdm.auto import tqdm

from .types import ProgressCallback
from .validation import check_flag

_DELAY_SECONDS = 2


@contextlib.contextmanager
def open_progress_bar(
    label: str, progress: bool | None, total: int | None = None
) -> Iterator[ProgressCallback]:
    """Yield a function to call after each step.

    With `progress=None` the bar appears only on a terminal or in a notebook, after two seconds.
    """
    if not (_is_interactive() if progress is None else check_flag("progress", progress)):
        yield lambda: None
        return
    delay = 0 if progress else _DELAY_SECONDS
    with warnings.catch_warnings(action="ignore"):  # a notebook without widgets gets a text bar
        bar = tqdm(desc=label, total=total, delay=delay, leave=False, unit=" steps")
    with bar:
        yield bar.update


def announce_compilation(progress: object) -> contextlib.AbstractContextManager[object]:
    """Return a context in which the first compilation prints a notice, if a bar would show."""
    if _is_interactive() if progress is None else progress:
        return event.install_listener("numba:compile", _CompilationListener())  # type: ignore[no-any-return]
    return contextlib.nullcontext()


class _CompilationListener(event.Listener):  # type: ignore[misc]
    def on_start(self, _: event.Event) -> None:
        _print_compilation_notice()

    def on_end(self, _: event.Event) -> None:
        pass


@functools.cache  # once in a process
def _print_compilation_notice() -> None:
    print("\rnx-community-dag is compiling kernels; later runs reuse them.", file=sys.stderr)


def _is_interactive() -> bool:
    has_display = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    return has_display and threading.current_thread() is threading.main_thread()
