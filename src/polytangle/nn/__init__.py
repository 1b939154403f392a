"""PyTorch layers around the tensor networks. They run the networks' own contraction code."""

from polytangle.base import InputError


class MissingTorchError(InputError, ImportError):
    """PyTorch is an optional dependency."""


try:
    from polytangle.nn.convolution import TensorConv
    from polytangle.nn.network import TensorNetwork
    from polytangle.nn.recurrent import TTLSTM, TTRNN, TensorizedLSTM
except ModuleNotFoundError as error:
    if error.name != "torch":
        raise
    raise MissingTorchError("Layers and neural models need PyTorch: pip install torch") from None

__all__ = ["TTLSTM", "TTRNN", "TensorConv", "TensorNetwork", "TensorizedLSTM"]
