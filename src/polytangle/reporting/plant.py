"""The sections for a control engineer: the tests of `validate`, and the plant's responses."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from polytangle.analysis import linearization, responses
from polytangle.analysis.confidence import Confidence
from polytangle.analysis.validation import Validation
from polytangle.base import Array, InputError
from polytangle.models.saved import Saved
from polytangle.reporting import canvas
from polytangle.reporting.canvas import BLUE, LEVEL, ORANGE, PALE, PANELS, Plot, Section, label

POINTS, STEPS = 13, (20, 2000)  # on a static curve; the fewest and most of a step response
TESTS = 8  # the most that the table lists


def fits(found: Validation) -> list[list[str]]:
    header = ["fit, %", *(f"{steps} ahead" for steps in found.fit.columns[:-1]), "free run"]
    rows = found.fit.dropna(how="all").head(PANELS).iterrows()
    return [header, *([str(name), *(f"{x:.4g}" for x in row.round(1))] for name, row in rows)]


def tests(found: Validation, is_new: bool) -> Iterator[Section]:
    """Show the output that fares worst."""
    worst = found.tests.sort_values("p_value", kind="stable")
    output = worst["output"].iloc[0]
    own = worst[worst["output"] == output].head(TESTS)
    rows = [
        [x.test, f"{x.explained:.1%}", f"{x.p_value:.2g}", "passed" if x.passed else "failed"]
        for x in own.sort_index().itertuples()
    ]
    caption = " ".join([found.verdict, *found.remarks])
    caption += "" if is_new else " These rows are the fit's own: pass new ones for a true test."
    yield Section("tests", "Validation", caption, table=[[output, "explains", "p", ""], *rows])
    lagged = found.correlations.merge(own[["output", "test", "kind", "p_value"]])
    shown = lagged.loc[lagged.groupby("kind", sort=False)["p_value"].idxmin(), ["test", "kind"]]
    if not len(shown):
        return
    figure = canvas.blank(height=0.6 + 0.9 * len(shown))
    figure.subplots(len(shown), sharex=True)
    for axes, (name, kind) in zip(figure.axes, shown.to_numpy(), strict=True):
        x = lagged[(lagged["test"] == name) & (lagged["kind"] == kind)]
        canvas.band(axes, x["lag"], -x["band"], x["band"], PALE)
        axes.bar(x["lag"], x["correlation"], 0.5, color=BLUE)
        axes.set_ylabel("their past" if kind == "whiteness" else label(name, 11))
    axes.set_xlabel("lag")
    figure.align_ylabels()
    caption = f"Of the innovations of {output}. A right model keeps 99% of the bars in the band."
    yield Section("correlations", "Correlations", caption, figure)


@dataclass(frozen=True)
class Responses:
    """Those of the first few outputs to the first few inputs, with the others at their means."""

    saved: Saved
    outputs: list[str]

    def sections(self) -> Iterator[Section]:
        for draw in (self._static_curve, self._steps, self._bode) if self._inputs else ():
            with suppress(InputError):  # such as an integrator, which has no equilibrium
                yield draw()

    @property
    def _inputs(self) -> dict[int, str]:
        inputs = self.saved.inputs
        numeric = [k for k in range(inputs.count) if k not in dict(inputs.categories)]
        return {k: inputs.names[k] for k in numeric[:PANELS]}

    @property
    def _level(self) -> float | None:
        with suppress(InputError):
            return LEVEL if Confidence.of(self.saved.fitted, LEVEL) else None
        return None

    def _static_curve(self) -> Section:
        (figure, panels), notes, drawn = self._grid(self.outputs), "", False
        for column, (k, name) in zip(panels.T, self._inputs.items(), strict=True):
            u = responses.sweep(self.saved, k, np.linspace(0, 1, POINTS))
            curve, note = responses.curve(self.saved, u, self._level)
            notes, drawn = notes or note, drawn or curve.count().min() > 1
            for axes, output in zip(column, self.outputs, strict=True):
                _curve(axes, u[:, k], curve, output)
            axes.set_xlabel(label(name))
        if not drawn:
            raise InputError(notes)
        caption = f"Where the model settles under a steady input. {notes}"
        return self._section("static", "Static curve", caption, figure)

    def _steps(self) -> Section:
        figure, panels = self._grid(self.outputs)
        for column, (k, name) in zip(panels.T, self._inputs.items(), strict=True):
            ends = responses.sweep(self.saved, k, np.array([0.3, 0.7]))
            trial, _ = responses.step_response(self.saved, ends[0], ends[1], STEPS[1], None)
            away = ((trial - trial.iloc[-1]).abs() / (trial.max() - trial.min())).max(axis=1)
            settled, risen = np.flatnonzero(away > 0.02).max(initial=0), np.argmax(away < 0.1)
            steps = int(np.clip(min(1.5 * settled, 15 * risen), *STEPS))  # it may never settle
            for (start, end), colour in (ends, BLUE), (ends[::-1], ORANGE):
                run, _ = responses.step_response(self.saved, start, end, steps, self._level)
                for axes, output in zip(column, self.outputs, strict=True):
                    _curve(axes, run.index, run, output, colour)
            axes.set_xlabel(
                f"time / {self._unit}\n{label(name, 10)}: {end[k]:.3g} ↔ {start[k]:.3g}"
            )
        caption = "From rest: blue for a step up, and orange for one down."
        return self._section("step", "Step responses", caption, figure)

    def _bode(self) -> Section:
        (figure, panels), model = self._grid(["gain", "phase (°)"]), self.saved.fitted.model
        try:
            point, _ = linearization.linearize(self.saved, None, None, None)
        except InputError:
            point, _ = linearization.linearize(self.saved, model.y_scaling.mean, None, None)
        table, colours = point.bode(level=self._level), (BLUE, ORANGE, canvas.GREY)
        for (gain, phase), name in zip(panels.T, self._inputs.values(), strict=True):
            for output, colour in zip(self.outputs, colours, strict=False):
                own = table[(table["output"] == output) & (table["input"] == name)]
                for axes, part in (gain, "gain"), (phase, "phase"):
                    _curve(axes, own["frequency"], own, part, colour)
                    axes.lines[-1].set_label(label(output, 14))
            top = max(max(line.get_ydata().max() for line in gain.lines), 1e-300)
            low = max(min(line.get_ydata().min() for line in gain.lines), 1e-5 * top)
            gain.set(xscale="log", yscale="log", ylim=(low / 2, 2 * top))
            gain.minorticks_off()
            phase.set_xlabel(f"rad / {self._unit}\nfrom {label(name, 14)}")
        u = ", ".join(f"{name} = {point.u[k]:.3g}" for k, name in self._inputs.items())
        caption = f"Of the linearisation at {u}."
        figure = canvas.legend(figure) if len(self.outputs) > 1 else figure
        return self._section("bode", "Bode plot", caption, figure)

    @property
    def _unit(self) -> str:
        """That of time."""
        clock = self.saved.clock
        if self.saved.span == 1 and (not clock or clock.counts_rows):
            return "step"
        return "s" if clock and clock.kind != "number" else "unit of time"

    def _grid(self, names: list[str]) -> tuple[Plot, np.ndarray]:
        """Return a row of panels for each name, and a column for each input."""
        rows, columns = len(names), len(self._inputs)
        figure = canvas.blank(canvas.WIDE if columns > 1 else canvas.NARROW, max(2.9, 1.2 * rows))
        panels = figure.subplots(rows, columns, sharex="col", squeeze=False)
        for axes, name in zip(panels[:, 0], names, strict=True):
            axes.set_ylabel(label(name, 14))
        return figure, panels

    def _section(self, name: str, title: str, caption: str, figure: Plot) -> Section:
        bands = f" Bands: {LEVEL:.0%} confidence." if self._level else ""
        return Section(name, title, caption.strip() + bands, figure)


def _curve(axes: Axes, x: Array, table: pd.DataFrame, name: str, colour: str = BLUE) -> None:
    """Draw a column and its band, which may widen the axis only by the curve's own range."""
    axes.plot(x, y := table[name].to_numpy(), color=colour)
    if f"{name} lower" in table and np.isfinite(y).any():
        low, high = np.nanmin(y), np.nanmax(y)
        ends = table[[f"{name} lower", f"{name} upper"]].clip(2 * low - high, 2 * high - low)
        canvas.band(axes, x, ends.iloc[:, 0], ends.iloc[:, 1], colour)
