"""Choose hidden-state models: draw many small ones, grow the best, and keep several."""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from polytangle.base import InputError
from polytangle.models.dynamics import Delayed, Dynamics, Ensemble
from polytangle.models.summary import Choice
from polytangle.search.growth import as_recurrent, reformed, restored, with_another_state
from polytangle.search.holdout import Contender, Finished, Holdout
from polytangle.search.members import Course, Form, Member, standardised, train
from polytangle.search.realisation import dead_times, random_chain, subspace
from polytangle.search.recipes import Space
from polytangle.solvers.workers import Workers

SHAPES = (  # (projections, order, interactions, gain) of the first members
    *((2, 4, 1, 1), (2, 4, 2, 1), (3, 3, 3, 1), (4, 3, 1, 1), (2, 8, 1, 1), (1, 6, 1, 1)),
    *((1, 3, 1, 0.5), (2, 3, 2, 0.5)),  # plain cubics, such as springs
    *((1, 1, 1, 5), (2, 1, 1, 5), (3, 2, 1, 3)),  # switches, such as friction and stops
)
MAX_WEIGHTS = 700
MIN_ROWS = 40
SHORT = 3000  # rows; on fewer, large models overfit and many small ones do better
Draw = tuple[Member, Form, np.random.Generator]


class StateSearch:
    """Work is budgeted in rough microseconds, counted from sizes so that a seed repeats."""

    def __init__(self, space: Space, workers: Workers, holdout: Holdout) -> None:
        self.space, self.workers, self.holdout = space, workers, holdout
        self.settings, self.series = space.settings, space.series
        self.rng = np.random.default_rng(self.settings.random_state)
        self.warmup = min(space.warmup, self.settings.warmup or 50)
        room = min(len(self.series) // 1500, int(self.series.age.max()) // MIN_ROWS)
        self.factor = max(min(space.timescale // 24, room), 1)
        self.rows = len(self.series) // self.factor  # as many as tell something new
        self.short = self.rows <= SHORT
        self.budget = 5e5 * self.settings.work * np.sqrt(min(self.rows, 100_000))
        self.enough = 16_000 * min(self.factor, 4)  # rows for all but the last steps
        self.length = 2048 if space.driven else max(2 * space.timescale, 8)
        self.delays: tuple[int, ...] = ()

    def run(self) -> Contender:
        if self.series.age.max() < MIN_ROWS or not self.warmup:
            raise InputError(
                f"A hidden state needs a warm-up and a record of more than {MIN_ROWS} rows; the "
                f"longest has {self.series.age.max() + 1}. Use dynamics='lags'."
            )
        linear = self._pool
        members = linear[:1] if self.settings.order == 1 else self._draw(linear)
        return self._enter(members if self.short else self._grow(members[:5]))

    def linear(self) -> Contender:
        """The median of the best linear state models."""
        return self._enter(_nearly_best(self._pool))

    def _enter(self, members: list[Member]) -> Contender:
        members = self._leaders(self._settle(self._leaders(members), self.enough, 12))
        members = self._settle(self._converted(members), self.enough, 30)
        folds = [self._without(fold.held, members) for fold in self.holdout.folds]
        return Contender(self.holdout, folds, partial(self._finish, members))

    @cached_property
    def _pool(self) -> list[Member]:
        """Linear models, behind the inputs' dead times if that is better."""
        rows = int(np.clip(self.rows // 16, 2000, 4000))
        prompt = self._linear(self._course(rows, self.factor))
        delays = dead_times(self.series, self.warmup - min(self.warmup // 2, 10))
        if max(delays, default=0) < 2:
            return prompt
        before = self.series, self.warmup
        self.series, self.warmup = self.series.delayed(delays), self.warmup - max(delays)
        late = self._linear(self._course(rows, self.factor))
        states_saved = prompt[0].model.n_state - late[0].model.n_state
        if late[0].error * 0.97**states_saved < 0.95 * prompt[0].error:
            self.delays = delays
            return late
        self.series, self.warmup = before
        return prompt

    def _linear(self, course: Course) -> list[Member]:
        starts = [subspace(course.series, n) for n in (1, 2, 3, 4, 6, 8)]
        starts += [random_chain(course.series, n, self.rng) for n in (2, 3, 4)]
        members = [Member(start, Form(strength=0.01)) for start in starts]
        members = self._train("linear state models", members, course, 25, judged=False)
        members = [replace(standardised(m), form=Form(strength=1)) for m in members]
        return self._train("linear state models", members, course, 5)

    def _draw(self, linear: list[Member]) -> list[Member]:
        """Add a random polynomial to many linear models, and go on with those that learn best."""
        rng, course, draws, spent = self.rng, linear[0].course, list[Draw](), 0.0
        assert course is not None
        share, per_state, chains = (0.3, 0.7, 0.6) if self.short else (0.1, 1.0, 0.3)
        sees = ["state"] * 3 + ["both"] * 2 + ["input" if self.space.driven else "both"]
        odds = np.array(
            [(linear[0].error / m.error) ** 4 * per_state**m.model.n_state for m in linear]
        )
        while spent < share * self.budget or len(draws) < len(SHAPES):
            base = linear[rng.choice(len(linear), p=odds / odds.sum())]
            if self.space.driven and rng.random() < chains:  # the best linear fit can mislead
                base = Member(random_chain(course.series, int(rng.integers(2, 5)), rng), base.form)
            projections, order, interactions, gain = SHAPES[len(draws) % len(SHAPES)]
            form = Form(
                projections, self.settings.order or order, interactions,
                str(rng.choice(["state", "state", "both", "both", "output"])),
                int(rng.choice([10, 30, 100])), int(rng.choice([2, 4])),
                sees[int(6 * rng.random())], gain,
            )  # fmt: skip
            draws.append((base, form, rng.spawn(1)[0]))
            spent += 18 * _cost(reformed(base, form, rng), course)
        members = self._ranked(
            self.workers.map("small state models", partial(_first, course), draws)
        )
        members = self._train("small state models", members[: len(members) // 3], course, 40)
        if linear[0].error > 1.03 * members[0].error or self.settings.fixes_polynomial:
            return members
        return _nearly_best(linear)

    def _grow(self, members: list[Member]) -> list[Member]:
        """Replace two leaders by their best children while that helps, on more and more rows."""
        spent, most, grown = 0.0, min(self.rows, 16_000), set[Member]()
        while spent < 0.5 * self.budget:
            course, parents = members[0].course, [m for m in members[:2] if m not in grown]
            assert course is not None
            if course.size < 0.7 * most and (
                not parents or course.size < 3 * most * spent / self.budget
            ):
                course = self._course(2 * max(course.size, self.length), self.factor)
                spent += sum(8 * _cost(member, course) for member in members)
                members = self._train("state models on more rows", members, course, 8)[:4]
            elif not parents:
                break
            else:
                task, children = partial(train, course=course, steps=20), self._children(parents[0])
                children = self.workers.map("larger state models", task, children)
                spent += sum(20 * _cost(child, course) for child in children)
                best = self._ranked([parents[0], *children])[0]
                if best.error > 0.995 * parents[0].error:
                    grown.add(best)
                members = self._ranked([best, *(m for m in members if m is not parents[0])])
        return members

    def _children(self, parent: Member) -> list[Member]:
        """The ways to enlarge a member."""
        form, children = parent.form, [with_another_state(parent, self.rng)]
        order = self.settings.order or form.order + max(form.order // 2, 2)
        joined = min(form.interactions + 1, form.projections)
        for larger in [
            replace(form, order=order, strength=form.strength / 5),
            replace(form, projections=form.projections + 1, sees="both"),
            replace(form, interactions=joined, where="both", strength=form.strength / 3),
        ] * bool(form.projections):
            children.append(reformed(parent, larger, self.rng))
        return [child for child in children if child.size <= MAX_WEIGHTS]

    def _converted(self, members: list[Member]) -> list[Member]:
        """Move the leaders into the network or the dynamics that the caller asked for."""
        settings = self.settings
        if settings.dynamics == "rnn":
            convert = partial(as_recurrent, settings=settings, lags=np.max(settings.lags or 1))
        elif (settings.tensor_network or settings.network == "powers") and settings.order != 1:
            convert = partial(restored, settings=settings)
        else:
            return members
        nonlinear = [member for member in members if member.model.network] or members
        return self.workers.map("the chosen network", convert, nonlinear[:3])

    def _settle(self, members: list[Member], rows: int, steps: int) -> list[Member]:
        """Train at the full rate on about this many rows, unless that has been done."""
        course = self._course(rows)
        if all(m.course and m.course.size >= course.size and np.isfinite(m.error) for m in members):
            return members
        return self._train("the best state models", members, course, steps)

    def _without(self, held: np.ndarray, members: list[Member]) -> Dynamics:
        """Train the members on as if the `held` rows had not been measured."""
        course = Course.of(
            self.series.select(~held), self.length * self.factor, self.enough, self.warmup
        )
        return self._combined(self._train("held-out checks", members, course, 8, judged=False))

    def _finish(self, members: list[Member]) -> Finished:
        members = self._leaders(self._settle(members, len(self.series), 8))
        settings, recurrent = self.settings, self.settings.dynamics == "rnn"
        shown = next((m for m in members if m.model.network), members[0])
        lags = tuple(range(1, np.max(settings.lags or 1) + 1)) * recurrent
        name = "mps" if recurrent and settings.network == "auto" else settings.network
        name = settings.tensor_network or (name if name in ("mps", "powers") else "terms")
        choice = Choice.of(
            "rnn" if recurrent else "state",
            "switches" if name == "terms" and shown.form.order == 1 else name, shown.model.network,
            lags=lags, states=shown.model.n_state // max(len(lags), 1), members=len(members),
        )  # fmt: skip
        model = self._combined(members)
        return Finished(model, choice, len(self.series.times_after(model.warmup)))

    def _leaders(self, members: list[Member]) -> list[Member]:
        """Keep those near the best. On a short record errors are unsure, so many count as near."""
        most, near = (round(16 * self.settings.work**0.4), 3) if self.short else (3, 1.1)
        return [member for member in members[:most] if member.error <= near * members[0].error]

    def _combined(self, members: list[Member]) -> Dynamics:
        model = Ensemble(tuple(m.estimator for m in members if m.estimator))
        return Delayed(model, self.delays) if self.delays else model

    def _course(self, rows: int, factor: int = 1) -> Course:
        surplus = self.factor // factor
        course = Course.of(self.series, self.length * surplus, rows, self.warmup, factor)
        return replace(course, surplus=surplus)

    def _train(
        self, what: str, members: list[Member], course: Course, steps: int, judged: bool = True
    ) -> list[Member]:
        task = partial(train, course=course, steps=steps, judged=judged)
        return self._ranked(self.workers.map(what, task, members))

    def _ranked(self, members: list[Member]) -> list[Member]:
        """Sort by error, with a charge for size that grows with the plant's memory.

        The errors of a slow plant run together, so its rows are less evidence than their number.
        """
        finite = [member for member in members if np.isfinite(member.error)]
        if not finite:
            raise InputError("Every hidden-state model diverged here. Use dynamics='lags'.")
        charge = min(20 * self.space.timescale / self.factor, 300)
        return sorted(finite, key=lambda m: m.error * m.size ** (charge / m.rows))


def _first(course: Course, draw: Draw) -> Member:
    """Give a linear model a polynomial, and train it a little. A new chain is whitened first."""
    base, form, rng = draw
    if base.course is None:
        base = train(base, course, rng.choice([0, 4]), judged=False)
        if not np.isfinite(base.error):
            return base
        base = standardised(base)
    return train(reformed(base, form, rng), course, 18, judged=False)


def _nearly_best(members: list[Member]) -> list[Member]:
    return [member for member in members if member.error <= 1.2 * min(m.error for m in members)]


def _cost(member: Member, course: Course) -> float:
    """The microseconds of one Gauss-Newton step."""
    p, n, outputs = member.size, member.model.n_state, course.series.y.shape[1]
    return 500 + course.size * (1 + (n + outputs) * p / 400 + outputs * p**2 / 30_000)
