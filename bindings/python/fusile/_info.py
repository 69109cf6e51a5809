"""The array API's inspection namespace."""

from . import _core
from ._core import Device, DType
from ._dtypes import NARROW_FLOATS, isdtype
from ._exchange import as_device
from ._types import DeviceLike


class __array_namespace_info__:  # noqa: N801
    def capabilities(self) -> dict[str, bool | int]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 32}

    def default_device(self) -> Device:
        return _core.default_device()

    def default_dtypes(self, *, device: DeviceLike = None) -> dict[str, DType]:
        return {
            "real floating": _core.default_float(),
            "complex floating": _core.promote(_core.default_float(), DType.complex64),
            "integral": DType.int64,
            "indexing": DType.int64,
        }

    def dtypes(
        self, *, device: DeviceLike = None, kind: str | tuple[str, ...] | None = None
    ) -> dict[str, DType]:
        """Those of the standard, which has no narrower floats, that the device computes in."""
        place = as_device(device)
        return {
            dtype.name: dtype
            for dtype in DType
            if dtype not in NARROW_FLOATS
            and place.supports(dtype)
            and (kind is None or isdtype(dtype, kind))
        }

    def devices(self) -> tuple[Device, ...]:
        return tuple(_core.devices())
