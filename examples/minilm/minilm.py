"""Writes a BERT sentence encoder, such as all-MiniLM-L6-v2, to a .fusile file."""

import argparse
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import fusile as fu

MAX_BATCH = 32


class Encoder:
    """Takes the config and the weights as transformers saves them."""

    def __init__(self, config: Mapping[str, Any], weights: Mapping[str, fu.Array]) -> None:
        wanted = {"model_type": "bert", "hidden_act": "gelu", "position_embedding_type": "absolute"}
        for setting, value in wanted.items():
            if config.get(setting, value) != value:
                raise ValueError(f"{setting} is {config[setting]!r}, and must be {value!r}")
        self.config = config
        self.weights = {name.removeprefix("bert."): array for name, array in weights.items()}

    @classmethod
    def load(cls, folder: Path) -> "Encoder":
        config = json.loads((folder / "config.json").read_bytes())
        return cls(config, fu.load_safetensors(folder / "model.safetensors"))

    def __call__(self, tokens: fu.Array, mask: fu.Array) -> dict[str, fu.Array]:
        """`mask` is false where a sentence is padded."""
        x = self.embed(tokens)
        for layer in range(self.config["num_hidden_layers"]):
            x = self.transform(x, mask, f"encoder.layer.{layer}")
        # The direction of the tokens' mean is that of their sum.
        total = fu.sum(fu.where(mask[..., None], x, 0), axis=1)
        return {"sentences": total / fu.vector_norm(total, axis=-1, keepdims=True), "states": x}

    def export(self) -> fu.Graph:
        batch = fu.Dim("batch", max=MAX_BATCH)
        length = fu.Dim("length", max=self.config["max_position_embeddings"])
        shape = (batch, length)
        return fu.export(self, fu.Spec(shape, fu.int32), fu.Spec(shape, fu.bool))

    def embed(self, tokens: fu.Array) -> fu.Array:
        words, kinds, positions = (
            self.weights[f"embeddings.{table}_embeddings.weight"]
            for table in ("word", "token_type", "position")
        )
        x = fu.nn.embedding(tokens, words) + kinds[0] + positions[: tokens.shape[1]]
        return self.norm(x, "embeddings")

    def transform(self, x: fu.Array, mask: fu.Array, name: str) -> fu.Array:
        batch, length, _ = x.shape

        def heads(kind: str) -> fu.Array:
            features = self.linear(x, f"{name}.attention.self.{kind}")
            split = fu.reshape(features, (batch, length, self.config["num_attention_heads"], -1))
            return fu.permute_dims(split, (0, 2, 1, 3))

        seen = fu.nn.attention(*map(heads, ("query", "key", "value")), mask=mask[:, None, None])
        seen = fu.reshape(fu.permute_dims(seen, (0, 2, 1, 3)), x.shape)
        x = self.add_and_norm(x, seen, f"{name}.attention.output")
        hidden = fu.nn.gelu(self.linear(x, f"{name}.intermediate.dense"))
        return self.add_and_norm(x, hidden, f"{name}.output")

    def add_and_norm(self, x: fu.Array, update: fu.Array, name: str) -> fu.Array:
        return self.norm(x + self.linear(update, f"{name}.dense"), name)

    def linear(self, x: fu.Array, name: str) -> fu.Array:
        return fu.nn.linear(x, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    def norm(self, x: fu.Array, name: str) -> fu.Array:
        weight, bias = (self.weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        return fu.nn.layer_norm(x, weight, bias, epsilon=self.config["layer_norm_eps"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with config.json and model.safetensors")
    parser.add_argument("output", type=Path, help="the .fusile file to write")
    arguments = parser.parse_args()
    Encoder.load(arguments.folder).export().save(arguments.output)


if __name__ == "__main__":
    main()
