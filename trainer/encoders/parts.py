"""What each kind of encoder is made from."""

from collections.abc import Sequence
from typing import NamedTuple

from classifier.features.encoder import Encoder
from schemas.manifest import Cleaning, Encoding, Pooling


class Transformer(Encoder):
    """A transformer that no model uses yet, so training may still choose how much it reads."""


class EncoderParts(NamedTuple):
    """A tokenizer and an ONNX graph, with the settings that they need."""

    tokenizer: bytes
    graph: bytes
    tokens: int
    pooling: Pooling
    padding: int
    kind: type[Encoder] = Encoder

    def encoder(
        self, name: str, inputs: Sequence[str], cleaning: Cleaning, pretrained: bool
    ) -> Encoder:
        encoding = Encoding(
            name=name,
            inputs=tuple(inputs),
            cleaning=cleaning,
            tokens=self.tokens,
            padding=self.padding,
            pooling=self.pooling,
            pretrained=pretrained,
        )
        return self.kind(encoding, self.tokenizer, self.graph)
