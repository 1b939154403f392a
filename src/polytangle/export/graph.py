"""One step of a model as an ONNX graph."""

import json
from collections.abc import Callable

import numpy as np

from polytangle.base import Indices, extra
from polytangle.export.operations import OPERATIONS, SELECTIONS
from polytangle.export.schedule import Schedule
from polytangle.export.source import Interface
from polytangle.export.transforms import passing_nan


def to_onnx(step: Schedule, interface: Interface) -> bytes:
    """Map float64 vectors (state, u) to (next_state, y). An empty one is left out."""
    extra("onnx", "ONNX export")
    from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

    s = passing_nan(step)
    nodes: list[NodeProto] = []
    tables: list[TensorProto] = []
    sizes = {"constants": len(s.constants), "state": s.n_state, "u": s.n_inputs}
    sizes |= {f"v{x.min()}": x.size for x in sorted((x.out for x in s.stages), key=np.min)}
    vectors, lengths = np.array(list(sizes)), np.array(list(sizes.values()))
    owner = np.repeat(np.arange(len(sizes)), lengths)

    def table(values: np.ndarray, name: str | None = None) -> str:
        tables.append(numpy_helper.from_array(values, name or f"t{len(tables)}"))
        return tables[-1].name

    def node(kind: str, *inputs: str, name: str | None = None, **attributes: int) -> str:
        nodes.append(helper.make_node(kind, inputs, [name or f"n{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def gather(addresses: Indices, name: str | None = None) -> str:
        used = np.unique(owner[addresses])
        places = np.cumsum(np.isin(owner, used), dtype=np.int64)[addresses] - 1
        return node("Gather", node("Concat", *vectors[used], axis=0), table(places), name=name)

    def ports(**named: int) -> list[ValueInfoProto]:
        double = TensorProto.DOUBLE
        return [helper.make_tensor_value_info(key, double, [n]) for key, n in named.items() if n]

    table(s.constants, "constants")
    flat = table(np.array([-1], np.int64))
    for stage in s.stages:
        operands = [gather(x) for x in stage.operands]
        kind = "MatMul" if stage.op is np.matmul else OPERATIONS[stage.op].onnx
        value = _arctan2(node, table, *operands) if kind == "Atan" else node(kind, *operands)
        if stage.op in SELECTIONS:
            value = node("Where", value, *operands)
        node("Reshape", value, flat, name=f"v{stage.out.min()}")
    for name, addresses in zip(("next_state", "y"), np.split(s.results, [s.n_state]), strict=True):
        if len(addresses):
            gather(addresses, name)
    given, made = ports(state=s.n_state, u=s.n_inputs), ports(next_state=s.n_state, y=s.n_outputs)
    graph = helper.make_graph(nodes, interface.name, given, made, tables)
    model = helper.make_model_gen_version(
        graph, producer_name="polytangle", opset_imports=[helper.make_opsetid("", 13)]
    )
    facts = {key: json.dumps(x, default=list) for key, x in interface._asdict().items()}
    helper.set_model_props(model, facts)
    return model.SerializeToString()


def _arctan2(node: Callable[..., str], table: Callable[[np.ndarray], str], a: str, b: str) -> str:
    """ONNX has only the plain arctangent, which runtimes give in float32. A Newton step follows."""
    from onnx import TensorProto

    zero, right, half, back = (table(np.array(k * np.pi)) for k in (0, 0.5, 1, -1))
    rough = node("Atan", node("Cast", node("Div", a, b), to=TensorProto.FLOAT))
    turn = node("Where", node("Less", a, zero), back, half)
    turn = node("Where", node("Less", b, zero), turn, zero)
    angle = node("Add", node("Cast", rough, to=TensorProto.DOUBLE), turn)
    sin, cos = node("Sin", angle), node("Sin", node("Add", angle, right))
    across = node("Sub", node("Mul", a, cos), node("Mul", b, sin))
    along = node("Add", node("Mul", b, cos), node("Mul", a, sin))
    return node("Add", angle, node("Div", across, along))
