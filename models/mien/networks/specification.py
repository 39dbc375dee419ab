"""What a network takes and returns. Code that prepares an input reads its size from here."""

from dataclasses import dataclass


@dataclass(frozen=True)
class NetworkSpecification:
    """The interface of an ONNX network that takes a batch of square face crops."""

    input_name: str
    """The name of the input tensor."""
    input_size: int
    """The side of a crop, in pixels."""
    input_channels: int
    """1 for grey crops, which have no channel axis; 3 for colour crops, channels last."""
    input_dtype: str
    """The NumPy name of the input's data type."""
    output_names: tuple[str, ...]
    """The output tensors to compute, in order."""
    batch_size: int
    """The maximum number of crops in one inference call."""

    @property
    def input_shape(self) -> tuple[int, ...]:
        """The shape of one crop."""
        square = (self.input_size, self.input_size)
        return square if self.input_channels == 1 else (*square, self.input_channels)
