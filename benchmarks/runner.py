"""Run each measurement in a process of its own, in the right environment, and cache it."""

import json
import math
import os
import shutil
import subprocess
import sys
from collections import defaultdict
from functools import cached_property
from pathlib import Path

HERE = Path(__file__).resolve().parent
THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "LOKY_MAX_CPU_COUNT",
)


class Runner:
    """Measures entrants under the options of the command line.

    A case is a `partial(score, **arguments)`, and an entrant the `module:name` of a fitting
    function. `score(fit, **arguments)` returns figures by name; one not measured reads as NaN.
    """

    def __init__(self, options):
        self.options = options
        self.cache = options.cache.resolve()
        chosen = {"effort": options.effort, "dynamics": options.dynamics}
        self.settings = {name: value for name, value in chosen.items() if value}

    def product(self, key, case, entrant, **settings):
        """Figures of a function in `benchmarks.product`, called with `settings`."""
        label = ",".join(["polytangle", *(f"{name}={value}" for name, value in settings.items())])
        path = self.cache / "figures" / key / f"{label}.json"
        if self.options.run != "peers" and not (self.options.resume and path.exists()):
            self._measure(sys.executable, path, case, f"benchmarks.product:{entrant}", settings)
        return _read(path, stale=self.options.run == "peers" and not self.options.resume)

    def peer(self, key, case, entrant, **settings):
        """Figures of a function in `benchmarks.peers`."""
        path = self.cache / "figures" / key / f"{entrant.partition(':')[2]}.json"
        if self.options.run != "product" and (self.options.remeasure or not path.exists()):
            self._measure(self.peers_python, path, case, f"benchmarks.peers.{entrant}", settings)
        return _read(path)

    def chosen(self, names):
        """Those of `names` that `--only` asks for."""
        if unknown := set(self.options.only or ()) - set(names):
            sys.exit(f"This table has no {', '.join(unknown)}. Choose from {', '.join(names)}.")
        return self.options.only or names

    def measured(self, name):
        """Folder of a measured data set."""
        folder = (self.options.data / name).resolve()
        if not folder.is_dir():
            sys.exit(f"There is no {folder}. Point --data at the folder that holds {name}/.")
        return str(folder)

    def generated(self, system):
        """File of a chaotic series, which is integrated on first use."""
        path = self.cache / "series" / f"{system}.npz"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            if not self._call(self.peers_python, "benchmarks.peers.systems", system, path):
                sys.exit(f"No series for {system}. Name a system of dysts.flows, such as Lorenz.")
        return str(path)

    @cached_property
    def peers_python(self):
        """Interpreter of the peers, installed into the cache unless one was given."""
        if self.options.peers_python:
            return self.options.peers_python.absolute()
        home, wanted = self.cache / "venv", HERE / "requirements.txt"
        python, installed = home / "bin" / "python", home / wanted.name
        if not installed.exists() or installed.read_text() != wanted.read_text():
            print(f"Installing the peers into {home}", file=sys.stderr)
            subprocess.run([sys.executable, "-m", "venv", home], check=True)
            subprocess.run([python, "-m", "pip", "install", "-qr", wanted], check=True)
            shutil.copy(wanted, installed)
        return python

    def _measure(self, python, path, case, entrant, settings):
        print(path.relative_to(self.cache).with_suffix(""), file=sys.stderr)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        job = [f"{case.func.__module__}:{case.func.__name__}", case.keywords, entrant, settings]
        self._call(python, "benchmarks.worker", json.dumps(job), path)

    def _call(self, python, module, *arguments):
        env = os.environ | dict.fromkeys(THREAD_LIMITS, str(self.options.threads))
        command = [python, "-m", module, *arguments]
        return subprocess.call(command, cwd=HERE.parent, env=env, stdout=sys.stderr) == 0


def _read(path, stale=False):
    figures = json.loads(path.read_text()) if path.exists() and not stale else {}
    return defaultdict(lambda: math.nan, figures)
