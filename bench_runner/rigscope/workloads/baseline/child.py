"""The child process that runs kernels. `child_kernels.py` is the other end."""

import os
import time
from contextlib import suppress
from typing import Any

from rigscope.system.errors import RunFailedError
from rigscope.workloads.baseline.kernel import THREAD_VARIABLES, Task
from rigscope_exporter.common.children import Channel, connect_to_parent
from rigscope_exporter.common.errors import UsageError


def _serve(parent: Channel[Any, Any], task: Task) -> None:
    if task.threads:
        os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(task.threads)))
    # These load NumPy, which must find the variables set.
    from rigscope.run.results import Results  # noqa: PLC0415
    from rigscope.workloads.baseline.kernels import local_kernels  # noqa: PLC0415

    results = Results()
    with local_kernels(task, results) as kernels:
        parent.send((list(kernels), results.params, results.gpus))
        for prepare in kernels.values():
            kernel = prepare()
            while seconds := parent.receive():  # 0 asks for the next kernel
                cpu_before = time.process_time()
                parent.send((*kernel(seconds), time.process_time() - cpu_before))
            del kernel  # frees its arrays before the next kernel allocates its own


def main() -> None:
    parent = connect_to_parent()
    with suppress(EOFError, OSError):
        try:
            _serve(parent, Task(*parent.receive() or ()))
        except (RunFailedError, UsageError) as error:
            parent.send(str(error))


if __name__ == "__main__":
    main()
