"""The C++ library from Python, through driver.cpp."""

import functools
import json
import math
import re
import subprocess
import types
from dataclasses import dataclass
from pathlib import Path

import ml_dtypes
import numpy as np

bfloat16 = np.dtype(ml_dtypes.bfloat16)
# In the order of fu::DType.
DTYPES = [*map(np.dtype, "?bhilBHILe"), bfloat16, *map(np.dtype, "fdFD")]
INTEGERS = DTYPES[1:9]
FLOATS = DTYPES[9:13]
COMPLEXES = DTYPES[13:]

# How far a sum or a composite may be off, relative to the largest value of the result.
TOLERANCE = {2: 1e-2, 4: 1e-5, 8: 1e-13}


class FusileError(Exception):
    """Its text is the class and the message of the C++ exception."""


@dataclass
class Tensor:
    number: int
    dtype: np.dtype
    shape: tuple


def is_inexact(dtype):
    return dtype in FLOATS + COMPLEXES


def part_of(dtype):
    return np.zeros(0, dtype).real.dtype


def widen(array):
    """In a dtype that leaves a reference's own rounding out of sight."""
    if not is_inexact(array.dtype):
        return array
    return array.astype(np.complex128 if array.dtype in COMPLEXES else np.float64)


class Fusile:
    """`fu.sum(x, 0, keepdims=True)` calls `fu::sum`. Arrays are uploaded; keywords are options."""

    def __init__(self, process: subprocess.Popen, device):
        self.process = process
        self.device = device
        self.is_ieee = "webgpu" not in device
        self.is_interpreted = device.startswith("check")
        self.uploads = {}
        self.expectations = []
        self.lacking = set()
        try:
            self.eval([self.negative(np.ones(1))])
        except FusileError as refusal:
            print(f"Not testing float64 or complex128 on {device}: {refusal}")
            self.lacking = {np.dtype("d"), np.dtype("D")}

    def __getattr__(self, name):
        return functools.partial(self.call, re.sub("^(random|nn|fft)_", r"\1.", name))

    def dtypes(self, dtypes=DTYPES, math=False):
        """Those that the device computes in, with their math functions if these are wanted."""
        usable = [dtype for dtype in map(np.dtype, dtypes) if dtype not in self.lacking]
        return [d for d in usable if self.is_ieee or not math or part_of(d) != np.float64]

    def call(self, op, /, *arguments, payload=b"", **options):
        line = json.dumps(self.encode([op, arguments, options]))
        self.process.stdin.write(line.encode() + b"\n" + payload)
        self.process.stdin.flush()
        answer = json.loads(self.process.stdout.readline(), object_hook=self.decode)
        if "error" in answer:
            raise FusileError(f"{answer['error']}: {answer['message']}")
        return answer["result"]

    def transformed(self, transform, function, arguments):
        """`jit` or `vmap` of a function from a list of tensors to another, on these."""
        parameters = self.call(transform, arguments)
        try:
            results = function(parameters)
        except BaseException:
            self.call("return", parameters)
            raise
        return self.call("return", results)

    def keep_only(self, tensors):
        """Drops all others, as a program does when their names go out of scope."""
        self.call("keep_only", *(tensor.number for tensor in tensors))
        self.uploads.clear()

    def encode(self, value):
        match value:
            case np.ndarray():
                return self.encode(self.upload(value))
            case Tensor():
                return {"$tensor": value.number}
            case np.dtype() | type():
                return np.dtype(value).name
            case slice():
                return [value.start, value.stop, value.step]
            case types.EllipsisType():
                return "..."
            case dict():
                return {key: self.encode(item) for key, item in value.items()}
            case list() | tuple():
                return [self.encode(item) for item in value]
            case complex():
                return {"$real": str(value.real), "$imag": str(value.imag)}
            case Path():
                return str(value)
            case float():
                return {"$real": str(value)}
        return value

    @staticmethod
    def decode(value):
        if value.keys() != {"tensor", "dtype", "shape"}:
            return value
        return Tensor(value["tensor"], np.dtype(value["dtype"]), tuple(value["shape"]))

    def upload(self, array):
        """Once for each array, so that its readers can share kernels."""
        if id(array) not in self.uploads:
            tensor = self.call("from_bytes", array.shape, array.dtype, payload=array.tobytes())
            self.uploads[id(array)] = array, tensor
        return self.uploads[id(array)][1]

    def download(self, tensor):
        self.to_bytes(tensor)
        data = self.process.stdout.read(math.prod(tensor.shape) * tensor.dtype.itemsize)
        return np.frombuffer(data, tensor.dtype).reshape(tensor.shape)

    def expect(self, tensor, expected, dtype=None, tolerance=0, label=""):
        """Checked when the test ends, so that all are compiled together. `dtype` rounds them."""
        if isinstance(tensor, list):
            for one, its in zip(tensor, expected, strict=True):
                self.expect(one, its, dtype, tolerance, label)
            return
        expected = np.asarray(expected)
        expected = expected.copy() if dtype is None else expected.astype(dtype)
        assert (tensor.dtype, tensor.shape) == (expected.dtype, expected.shape), label
        self.expectations.append((tensor, expected, tolerance, label))

    def expect_close(self, tensor, expected, dtype, scale=1, label=""):
        tolerance = TOLERANCE[part_of(dtype).itemsize] * scale if is_inexact(dtype) else 0
        self.expect(tensor, expected, dtype, tolerance, label)

    def settle(self):
        expectations, self.expectations = self.expectations, []
        self.eval([tensor for tensor, *_ in expectations])
        for number, (tensor, expected, tolerance, label) in enumerate(expectations):
            actual, wanted = widen(self.download(tensor)), widen(expected)
            note = f"expectation {number}, of {tensor.dtype}: {label}"
            if tolerance == 0:
                np.testing.assert_array_equal(actual, wanted, note)
            else:
                size = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
                np.testing.assert_allclose(actual, wanted, 0, tolerance * size, err_msg=note)

    def reset(self):
        self.forget()
        self.uploads.clear()
        self.expectations.clear()
