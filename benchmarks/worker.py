"""Make one measurement for the runner: `python -m benchmarks.worker JOB FIGURES_FILE`."""

import json
import os
import resource
import sys
import time
from pathlib import Path
from pkgutil import resolve_name

# On one thread, CPU time is the elapsed time less what other programs took.
clock = time.process_time if os.environ.get("OMP_NUM_THREADS") == "1" else time.perf_counter


def measure(score, arguments, entrant, settings):
    """The figures of `score`, with the seconds of the fit and the peak memory of the process."""
    entrant, figures = resolve_name(entrant), {}

    def timed_fit(*data, **known):
        start = clock()
        model = entrant(*data, **known, **settings)
        figures["seconds"] = clock() - start
        return model

    figures.update(resolve_name(score)(timed_fit, **arguments))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return figures | {"megabytes": peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024)}


if __name__ == "__main__":
    Path(sys.argv[2]).write_text(json.dumps(measure(*json.loads(sys.argv[1]))))
