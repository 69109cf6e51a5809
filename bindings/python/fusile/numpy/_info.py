"""The array API's inspection namespace."""

from typing import Any

from .. import _info
from .._types import DeviceLike
from ._array import supported


class __array_namespace_info__(_info.__array_namespace_info__):  # noqa: N801
    def default_dtypes(self, *, device: DeviceLike = None) -> dict[str, Any]:
        kinds = {"real floating": float, "complex floating": complex, "integral": int}
        return {name: supported(kind) for name, kind in (kinds | {"indexing": int}).items()}

    def dtypes(
        self, *, device: DeviceLike = None, kind: str | tuple[str, ...] | None = None
    ) -> dict[str, Any]:
        return {name: supported(x) for name, x in super().dtypes(device=device, kind=kind).items()}
