"""Progress reporting for host-side searches."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

ProgressReporter = Callable[[str], None]
_DELAY_SECONDS = 5


@contextmanager
def open_progress_reporter(progress: bool) -> Iterator[ProgressReporter]:
    """A function that reports a search's stage. With `progress`, a bar shows it after a few seconds."""
    from tqdm.auto import tqdm

    bar_format = "Fitting: stage {n}, {desc} [{elapsed}]"
    with (
        tqdm(disable=not progress, bar_format=bar_format, leave=False, delay=_DELAY_SECONDS) as bar,
    ):

        def report_stage(stage: str) -> None:
            bar.set_description_str(stage, refresh=False)
            bar.update()

        yield report_stage
