"""From a text to a vector of length 1."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer, Truncation

from watchd.index.semantic.model import Model

Vector = NDArray[np.float32]

_MOST_TOKENS = 512


class Encoder:
    """The tokenizer and the ONNX model, on one thread."""

    def __init__(self, model: Model) -> None:
        self._model = model
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # The runtime reads it as it is imported.
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        with self._blaming_the_model():
            tokenizer = Tokenizer.from_file(model.tokenizer)
            tokenizer.padding, tokenizer.truncation = None, Truncation(_MOST_TOKENS)
            self._tokenizer = tokenizer.compile()
            on_cpu = ["CPUExecutionProvider"]
            self._session = onnxruntime.InferenceSession(model.weights, options, providers=on_cpu)
        self._inputs = [each.name for each in self._session.get_inputs()]
        self.encode("A trial.")

    def encode(self, text: str) -> Vector:
        """The mean over its tokens. On one core, batches would gain less than padding costs."""
        with self._blaming_the_model():
            ids = np.array([self._tokenizer.encode(text).ids], np.int64)
            given = {
                "input_ids": ids,
                "attention_mask": np.ones_like(ids),
                "token_type_ids": np.zeros_like(ids),
            }
            tokens = self._session.run(None, {name: given[name] for name in self._inputs})[0][0]
        mean: Vector = np.atleast_2d(tokens).mean(axis=0, dtype=np.float32)
        return mean / (np.linalg.norm(mean) or np.float32(1))

    @contextmanager
    def _blaming_the_model(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # The errors of neither library have a base of their own.
            raise self._model.unusable(error) from None
