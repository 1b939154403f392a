"""From an MPS over original sites to one over modes, by its cores alone (eq 67-68).

A term takes one entry from each copy of [1, x]. So all that the modes left of a cut pass on is
which copies they have used, and the bonds at which a used copy meets an unused one.
"""

from itertools import accumulate
from math import prod
from string import ascii_letters

import numpy as np

from polytangle.base import Array, require_memory
from polytangle.networks.chains import Cores, factor

Used = dict[int, Array]  # by the bits of the used copies: (states of the modes, *those bonds)
REMEDY = "Truncate the network, or take `schmidt_values` of its own bonds."


def width(cores: Cores) -> int:
    """How many numbers pass a cut. It bounds the rank there."""
    return 2 * prod(1 + len(core) for core in cores[1:]) * cores[-1].shape[2]


def sweep(cores: Cores, operators: list[Array]) -> tuple[Cores, Used]:
    """Take in each mode, the constant first, given the matrix that multiplies it by its variable.

    Returns an isometry for each mode, and the functions of them all in the last one's states.
    """
    numbers = len(operators) * len(operators[-1]) * width(cores) ** 2 // 4
    require_memory(numbers, f"Expanding {len(cores)} original sites", REMEDY)
    used: Used = {0: np.ones(1)}
    isometries = []
    for mode, operator in enumerate(operators):
        used = {
            bits: np.multiply.outer(np.eye(len(operator))[0], own) for bits, own in used.items()
        }
        for copy, core in enumerate(cores):
            for bits in [bits for bits in used if not bits >> copy & 1]:
                raised, more = np.tensordot(operator, used[bits], 1), bits | 1 << copy
                bonds = ascii_letters[copy : copy + 2]
                term = np.einsum(f"{_legs(bits)},{bonds}->{_legs(more)}", raised, core[:, mode])
                used[more] = used.get(more, 0) + term
        blocks = [own.reshape(*own.shape[:2], -1).swapaxes(0, 1) for own in used.values()]
        isometry, rest = factor(np.concatenate(blocks, axis=2))
        parts = np.hsplit(rest, [*accumulate(block.shape[2] for block in blocks[:-1])])
        used = {b: x.reshape(-1, *used[b].shape[2:]) for b, x in zip(used, parts, strict=True)}
        isometries.append(isometry)
    return isometries, used


def to_modes(cores: Cores, operators: Array) -> Cores:
    """Return the MPS in the bases that have these `multiplication` operators."""
    (one, first, *others), used = sweep(cores, [np.ones((1, 1)), *operators])
    *modes, last = np.tensordot(one[0], first, 1), *others
    return [*modes, last @ used[2 ** len(cores) - 1][:, 0]]


def _legs(bits: int) -> str:
    """Name the degree, the states, and each bond that has a used copy on only one side."""
    edges = bits ^ bits << 1
    return "YZ" + "".join(name for bond, name in enumerate(ascii_letters) if edges >> bond & 1)
