"""When DATA is read on Dask, which options that rules out, and the cluster that does it."""

import logging
import signal
import threading
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from svmopt.cli.arguments import refuse
from svmopt.display.words import shown
from svmopt.readers.parquets import is_folder_or_pattern

_WAY_OUT = "Drop it, or give DATA as one file."
_CONNECT_TIMEOUT = 10  # seconds for a scheduler to answer


def is_on_dask(args: Namespace) -> bool:
    """Return whether DATA is read on Dask: it is a folder or pattern, or a scheduler is given."""
    if not hasattr(args, "scheduler"):
        return False
    return args.scheduler is not None or is_folder_or_pattern(args.data)


@contextmanager
def cluster_for(args: Namespace) -> Iterator[None]:
    """Connect to ``args.scheduler``, or start a local Dask cluster, if DATA is read on Dask."""
    if not is_on_dask(args):
        yield
        return
    _refuse_options(args)
    try:
        import dask
        from distributed import Client
    except ImportError:
        raise ValueError(
            "A folder or pattern of Parquet files is read with Dask, which is not installed. "
            "Run pip install 'svmopt[dask]', or give DATA as one file."
        ) from None
    if args.scheduler is None:
        # Dask serves HTTP even with no dashboard, so it gets a free port on this machine alone.
        http = {"dashboard_address": "127.0.0.1:0"}
        with dask.config.set({"scheduler-address": None}):  # only --scheduler sends data elsewhere
            client = Client(
                dashboard_address=None, scheduler_kwargs=http, silence_logs=logging.CRITICAL
            )
        # A terminal sends Ctrl-C to the workers too, and each would print its stack.
        client.run(_ignore_ctrl_c)
    else:
        try:
            client = Client(args.scheduler, timeout=_CONNECT_TIMEOUT)
        except (OSError, ValueError):
            raise ValueError(
                f"No Dask scheduler answers at {shown(args.scheduler)}. Give the address that it "
                "printed, as tcp://HOST:PORT, or drop --scheduler to work on this machine."
            ) from None
    logging.getLogger("asyncio").setLevel(logging.CRITICAL)  # it reports each cancelled wait
    with client:
        yield


def _ignore_ctrl_c() -> None:
    """Make a Dask worker process ignore Ctrl-C, which the client handles."""
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, signal.SIG_IGN)


def _refuse_options(args: Namespace) -> None:
    """Raise ValueError for an option that cannot be used when DATA is read on Dask."""
    refuse(
        args, "--delimiter --decimal --encoding --sheet --date-order", "to Parquet files. Drop it."
    )
    refused = {"--format libsvm": args.format == "libsvm", "--no-header": args.header is False}
    if args.command == "fit":
        refused |= {
            f"--kernel {args.kernel}": args.kernel != "linear",
            f"--solver {args.solver}": (args.solver or "native").lower() != "native",
            "--task one-class": args.task == "one-class",
            "--nu": args.nu and args.task == "classification",
            "--cv": args.cv,
            "--multi-class": args.multi_class,
            "--categorical": args.categorical,
        }
    for option, is_given in refused.items():
        if is_given:
            raise ValueError(f"{option} does not apply to Parquet files on Dask. {_WAY_OUT}")
