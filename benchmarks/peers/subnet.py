"""Subspace encoder networks (SUBNET) from deepSI, within a budget of time."""

from copy import deepcopy
from functools import partial

import deepSI
import numpy as np
import torch
import torch._dynamo  # The optimiser would import it on the clock.
from deepSI.fitting import compute_NMSE, data_batcher
from deepSI.networks import euler_integrator

from benchmarks.peers.tuning import filled, held_out_error, hold_out, standardised
from benchmarks.worker import clock

# States, steps of a training run, and the time constant of a continuous-time model, in steps.
GRID = ((8, 20, None), (8, 40, 3), (4, 120, 40))
BATCH, LEARNING_RATE = 64, 0.01


@standardised
def subnet(records, warmup, seconds):
    """Train each setting briefly, and the best further; keep the weights that validate best."""
    start, (train, held), kept = clock(), hold_out(records), []
    train = [_data(u, filled(y)) for u, y in train]
    torch.manual_seed(0)

    def train_until(deadline, model, steps, checks):
        # The loop of `deepSI.fit`, which has no limit on time and leaves checkpoints on the disk.
        arrays, starts = model.create_arrays(train, T=min(steps, len(train[0]) // 3))
        batches = data_batcher(*arrays, batch_size=min(BATCH, len(starts)), indices=starts)
        optimizer = torch.optim.Adam(model.parameters())
        for check, stop in enumerate(np.linspace(clock(), deadline, checks + 1)[1:]):
            optimizer.param_groups[0]["lr"] = LEARNING_RATE * np.cos(1.55 * check / checks) ** 2
            while clock() < stop:
                optimizer.zero_grad()
                compute_NMSE(model, *next(batches)).backward()
                torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
                optimizer.step()
            error = held_out_error(partial(_simulate, model), held, warmup)
            kept.append((error, len(kept), deepcopy(model), steps))

    for states, steps, tau in GRID:
        train_until(clock() + 0.08 * seconds, _model(train, states, warmup, tau), steps, checks=2)
    *_, best, steps = min(kept)
    train_until(start + seconds, deepcopy(best), steps, checks=12)
    return partial(_simulate, min(kept)[2])


def _data(u, y):
    return deepSI.Input_output_data(*map(np.ascontiguousarray, (u, y)), sampling_time=1.0)


def _model(train, states, past, tau):
    inputs, outputs, norm = deepSI.get_nu_ny_and_auto_norm(train)
    shape = {"nx": states, "na": past, "nb": past, "feedthrough": True}
    if tau is None:
        return deepSI.SUBNET(inputs, outputs, norm, **shape)
    field = norm.f_CT(deepSI.MLP_res_net([states, inputs], states), tau)
    return deepSI.SUBNET_CT(inputs, outputs, norm, f_CT=field, integrator=euler_integrator, **shape)


@torch.no_grad()
def _simulate(model, u, y0):
    y = np.pad(y0, [(0, len(u) - len(y0)), (0, 0)])
    return model.simulate(_data(u, y)).y
