"""A sentence transformer, from the Hugging Face hub or from a folder laid out the same way."""

import logging
from pathlib import Path
from typing import Any

import onnx
import orjson
from huggingface_hub import snapshot_download
from huggingface_hub.utils.tqdm import disable_progress_bars
from safetensors.numpy import load_file

from classifier.features.onnx_runtime import readable
from schemas.errors import UserError
from schemas.manifest import Pooling
from trainer.encoders.bert import PADDING, bert_graph, is_bert
from trainer.encoders.graphs import quantise
from trainer.encoders.parts import EncoderParts, Transformer

_WEIGHTS, _GRAPHS = "model.safetensors", ["onnx/model.onnx", "model.onnx"]
_SETTINGS = ["tokenizer.json", "*config.json"]
_MOST_TOKENS = 512  # attention's cost grows with the square of the length
_POOLINGS: dict[str, Pooling] = {
    "mean": "mean",
    "mean_sqrt_len": "mean",  # the same, once a vector is scaled to length 1
    "cls": "first",
    "lasttoken": "last",
    "max": "max",
}


def read_transformer(name: str) -> EncoderParts:
    folder = _fetch(name, _SETTINGS)
    if not (folder / "tokenizer.json").is_file():
        raise UserError(f"{name} has no tokenizer.json")
    with readable():
        config = _settings(folder / "config.json")
        stated = (
            _settings(folder / "sentence_bert_config.json").get("max_seq_length"),
            _settings(folder / "tokenizer_config.json").get("model_max_length"),
            config.get("max_position_embeddings"),
        )
        tokens = int(min([_MOST_TOKENS, *filter(None, stated)]))
        pooling_files = sorted(folder.glob("*_Pooling/config.json"))
        pooling_settings = _settings(pooling_files[0]) if pooling_files else {}
    pooling = _pooling(name, pooling_settings)
    graph, padding = _graph(name, config)
    tokenizer = (folder / "tokenizer.json").read_bytes()
    return EncoderParts(tokenizer, graph, tokens, pooling, padding, Transformer)


def _graph(name: str, config: dict[str, Any]) -> tuple[bytes, int]:
    """The model's ONNX graph, and the multiple of tokens to pad its input to."""
    files = [_WEIGHTS, *_GRAPHS] if is_bert(config) else _GRAPHS
    for file in files:
        if (path := _fetch(name, [file]) / file).is_file():
            with readable():
                if file == _WEIGHTS:
                    model = bert_graph(config, load_file(path))
                else:
                    model = onnx.load_model_from_string(path.read_bytes())
                quantise(model)
                return model.SerializeToString(), PADDING if file == _WEIGHTS else 1
    raise UserError(
        f"{name} has neither {_GRAPHS[0]} nor a BERT's or MPNet's {_WEIGHTS}: export it to ONNX"
    )


def _fetch(name: str, files: list[str]) -> Path:
    """The folder that has whichever of these files exist."""
    if Path(name).is_dir():
        return Path(name)
    repository = name if "/" in name else f"sentence-transformers/{name}"
    disable_progress_bars()
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        return Path(snapshot_download(repository, allow_patterns=files))
    except Exception as error:  # from the hub, its HTTP client or the disk
        reason = str(error).strip().partition("\n")[0]
        raise UserError(
            f"{name} is no file or folder, and fetching it from the Hugging Face hub failed: "
            f"{reason}"
        ) from error


def _settings(path: Path) -> dict[str, Any]:
    return dict(orjson.loads(path.read_bytes())) if path.is_file() else {}


def _pooling(name: str, settings: dict[str, Any]) -> Pooling:
    """Older models have a flag for each mode, and newer ones name it. The default is the mean."""
    flags = (key for key, on in settings.items() if on is True and key.startswith("pooling_mode_"))
    named = settings.get("pooling_mode") or [key.removeprefix("pooling_mode_") for key in flags]
    modes = [str(mode) for mode in (named if isinstance(named, list) else [named])] or ["mean"]
    pooling = _POOLINGS.get(modes[0].removesuffix("_tokens").removesuffix("_token"))
    if pooling is None or len(modes) > 1:
        raise UserError(
            f"{name} pools its tokens by {' and '.join(modes)}, which is not implemented. "
            "Use an encoder that pools by one of mean, cls, max and lasttoken"
        )
    return pooling
