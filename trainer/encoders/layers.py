"""The networks' layers, in Flax. They turn each word's vector into one that knows its context."""

from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from flax import nnx

Array: TypeAlias = Any  # texts by words by dimensions

_FILTERS = 128  # for each span of words
_SPANS, _SPANS_IN_FRONT = (1, 2, 3), (3,)  # in `cnn`, and before a recurrent layer
_STATE = 64  # in each direction
_CELLS = {"lstm": nnx.OptimizedLSTMCell, "gru": nnx.GRUCell}


class Layers(nnx.Module):
    """A network's layers, in the order that its name lists them, such as `cnn-lstm`.

    `mask` is 1 for a word and 0 for padding, which changes no word's result.
    """

    def __init__(self, name: str, dimensions: int, rngs: nnx.Rngs) -> None:
        self.layers = nnx.List()
        for kind in name.split("-"):
            layer: Convolution | Bidirectional
            if kind == "cnn":
                layer = Convolution(_SPANS if name == "cnn" else _SPANS_IN_FRONT, dimensions, rngs)
            else:
                layer = Bidirectional(_CELLS[kind], dimensions, rngs)
            self.layers.append(layer)
            dimensions = layer.dimensions
        self.dimensions = dimensions

    def __call__(self, words: Array, mask: Array) -> Array:
        for layer in self.layers:
            words = layer(words, mask)
        return words


class Convolution(nnx.Module):
    """Filters over each span of words (Kim, 2014)."""

    def __init__(self, spans: tuple[int, ...], dimensions: int, rngs: nnx.Rngs) -> None:
        self.filters = nnx.List(
            nnx.Conv(dimensions, _FILTERS, span, padding=((0, span - 1),), rngs=rngs)
            for span in spans
        )
        self.dimensions = len(spans) * _FILTERS

    def __call__(self, words: Array, mask: Array) -> Array:
        words = words * mask
        return jax.nn.relu(jnp.concatenate([filters(words) for filters in self.filters], axis=2))


class Bidirectional(nnx.Module):
    """Two recurrent cells, of which one reads forwards and the other backwards.

    jax2onnx cannot export `nnx.Bidirectional`, nor a scan in reverse.
    """

    def __init__(self, cell: Any, dimensions: int, rngs: nnx.Rngs) -> None:
        self.forwards = cell(dimensions, _STATE, rngs=rngs)
        self.backwards = cell(dimensions, _STATE, rngs=rngs)
        self.dimensions = 2 * _STATE

    def __call__(self, words: Array, mask: Array) -> Array:
        forwards = _read(self.forwards, words, mask)
        backwards = _read(self.backwards, jnp.flip(words, 1), jnp.flip(mask, 1))
        return jnp.concatenate([forwards, jnp.flip(backwards, 1)], axis=2)


def _read(cell: Any, words: Array, mask: Array) -> Array:
    """The cell's output after each word. Its state is zero until the first real word."""

    def step(state: Any, inputs: tuple[Array, Array]) -> tuple[Any, Array]:
        word, is_real = inputs
        state, output = cell(state, word)
        return jax.tree.map(lambda part: part * is_real, state), output

    zeros = jnp.zeros((words.shape[0], _STATE))
    first = zeros if isinstance(cell, nnx.GRUCell) else (zeros, zeros)
    _, outputs = jax.lax.scan(step, first, (words.swapaxes(0, 1), mask.swapaxes(0, 1)))
    return outputs.swapaxes(0, 1)
