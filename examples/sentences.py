"""Ranks sentences by how near they are in meaning to a query, with the ONNX file of MiniLM."""

import argparse

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import fusile as fu

MODEL = "Xenova/all-MiniLM-L6-v2"


def embed(sentences: list[str]) -> fu.Array:
    """One row of unit length for each sentence."""
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.enable_padding()  # to the longest sentence
    encoded = tokenizer.encode_batch(sentences)
    ids = fu.asarray([sentence.ids for sentence in encoded])
    mask = fu.asarray([sentence.attention_mask for sentence in encoded])

    model = fu.onnx.load(hf_hub_download(MODEL, "onnx/model.onnx"))
    states = model(input_ids=ids, attention_mask=mask, token_type_ids=fu.zeros_like(ids))
    total = fu.sum(states * mask[..., None], axis=1)
    return total / fu.vector_norm(total, axis=-1, keepdims=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("query")
    parser.add_argument("sentences", nargs="+")
    arguments = parser.parse_args()
    rows = embed([arguments.query, *arguments.sentences])
    cosines = (rows[1:] @ rows[0]).tolist()
    for cosine, sentence in sorted(zip(cosines, arguments.sentences, strict=True), reverse=True):
        print(f"{cosine:5.2f}  {sentence}")


if __name__ == "__main__":
    main()
