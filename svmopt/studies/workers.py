"""Running the tasks of a study in parallel, on threads or with joblib, under a time limit."""

from collections.abc import Callable, Sequence
from functools import partial
from numbers import Integral
from typing import Protocol, Self, TypeGuard, TypeVar

from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend

from svmopt._core.threads import parallel_map, thread_count, with_serial_blas
from svmopt.display.words import shown
from svmopt.solvers.clock import Clock


class Resumable(Protocol):
    """A task that can stop at a time limit and continue later."""

    @property
    def is_done(self) -> bool:
        """Whether no work is left."""

    def resumed(self, clock: Clock) -> Self:
        """Work until done or until the clock expires, and return the task in its new state."""


_Result = TypeVar("_Result")
_Task = TypeVar("_Task", bound=Resumable)


class Workers:
    """Runs tasks in parallel, `n_jobs` at a time, within the time that `clock` allows.

    If neither `n_jobs` nor ``joblib.parallel_config`` gives a number, single-threaded tasks run one
    on each core. Other tasks then run one by one, each with every core and a whole kernel cache.
    """

    def __init__(self, n_jobs: int | None, clock: Clock) -> None:
        if n_jobs is not None and not (is_whole(n_jobs) and n_jobs != 0):
            raise ValueError(
                f"n_jobs must be None, a count or -1 for all cores, not {shown(n_jobs)}."
            )
        # Asking for threads would drop the configured n_jobs, so that is read first.
        backend, configured = get_active_backend()
        thread_backend, _ = get_active_backend(prefer="threads")
        if configured is None and type(backend) is type(thread_backend):
            # Only a backend that the user chose overrules the preference for threads.
            configured = backend.default_n_jobs
        self._n_jobs = n_jobs or configured
        self.clock = clock

    def count(self, single_threaded: bool) -> int:
        """Return how many tasks run at once, given whether each task uses only one thread."""
        if self._n_jobs is None:
            return thread_count() if single_threaded else 1
        return effective_n_jobs(self._n_jobs)

    def run(
        self,
        tasks: Sequence[Callable[[], _Result]],
        single_threaded: bool,
        on_result: Callable[[_Result], None],
    ) -> list[_Result]:
        """Call each task, pass its result to `on_result`, and return the results in order.

        If a task fails or is interrupted, the clock expires, which stops the others.
        """

        def report(result: _Result) -> _Result:
            """Pass a task's result to `on_result`, and return it."""
            on_result(result)
            return result

        def run_and_report(task: Callable[[], _Result]) -> _Result:
            """Run one task, pass its result to `on_result`, and return it."""
            return report(self._guarded(task))

        if len(tasks) == 1 or (self._n_jobs is None and not single_threaded):
            return [run_and_report(task) for task in tasks]
        if self._n_jobs is None:
            return self._guarded(partial(parallel_map, run_and_report, tasks))
        # Threads suit the solvers, which share their data and release the GIL.
        backend, _ = get_active_backend(prefer="threads")
        return_as = "generator" if backend.supports_return_generator else "list"
        parallel = Parallel(self._n_jobs, prefer="threads", return_as=return_as)
        jobs = [delayed(with_serial_blas)(task) for task in tasks]
        return self._guarded(lambda: [report(result) for result in parallel(jobs)])

    def finish(
        self,
        tasks: Sequence[_Task],
        single_threaded: bool,
        on_done: Callable[[], None],
        batch: int | None = None,
    ) -> list[_Task]:
        """Run resumable tasks until all are done or the time is out, and return their final states.

        Each task first gets an equal share of the time, so that none is left with nothing. The
        unfinished ones then share what is left. At most `batch` tasks are handed out together,
        and `on_done` is called whenever one is done.
        """

        def report(task: _Task) -> None:
            """Call `on_done` if the task is done."""
            if task.is_done:
                on_done()

        tasks = list(tasks)
        batch = batch or len(tasks)
        waiting = list(range(len(tasks)))
        while waiting:
            running_at_once = min(self.count(single_threaded), batch)
            seconds = self.clock.remaining * running_at_once / len(waiting)
            for start in range(0, len(waiting), batch):
                numbers = waiting[start : start + batch]
                jobs = [partial(_resume, tasks[k], self.clock, seconds) for k in numbers]
                results = self.run(jobs, single_threaded, report)
                for k, task in zip(numbers, results, strict=True):
                    tasks[k] = task
            waiting = [k for k in waiting if not (tasks[k].is_done or self.clock.expired)]
        return tasks

    def _guarded(self, work: Callable[[], _Result]) -> _Result:
        """Return ``work()``, run with one BLAS thread. An error in it stops the other tasks too."""
        # With one BLAS thread, the order of a sum does not depend on what else is running.
        return self.clock.guard(partial(with_serial_blas, work))


def _resume(task: _Task, clock: Clock, seconds: float) -> _Task:
    """Continue a task for at most `seconds` from now, and return its new state."""
    return task.resumed(clock.part(seconds))


def is_whole(value: object) -> TypeGuard[int]:
    """Return whether `value` is an integer, and not True or False."""
    return isinstance(value, Integral) and not isinstance(value, bool)
