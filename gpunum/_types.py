"""What type checkers see of the public functions. At run time the decorators do nothing."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

Device = Literal[
    "auto", "cpu", "cuda",
    "cuda:0", "cuda:1", "cuda:2", "cuda:3", "cuda:4", "cuda:5", "cuda:6", "cuda:7",
    "cuda:8", "cuda:9", "cuda:10", "cuda:11", "cuda:12", "cuda:13", "cuda:14", "cuda:15",
]  # fmt: skip

if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Concatenate, ParamSpec, Protocol, TypeAlias, TypeVar, overload

    import numpy as np
    from numpy.typing import ArrayLike, NDArray

    from gpunum._array.device_array import DeviceArray

    P = ParamSpec("P")
    Scalar = TypeVar("Scalar", covariant=True)

    class Lazy(Protocol):
        def __dask_graph__(self) -> Any: ...

    class Reduction(Protocol[P, Scalar]):
        @overload
        def __call__(self, a: Lazy, *args: P.args, **kwargs: P.kwargs) -> Any: ...
        @overload
        def __call__(self, a: ArrayLike, *, device: Device | None = None) -> Scalar: ...
        @overload
        def __call__(self, a: DeviceArray, *args: P.args, **kwargs: P.kwargs) -> DeviceArray: ...
        @overload
        def __call__(self, a: ArrayLike, *args: P.args, **kwargs: P.kwargs) -> NDArray[Any]: ...

    class Binary(Protocol[P]):
        @overload
        def __call__(self, a: Lazy, b: Any, /, *args: P.args, **kwargs: P.kwargs) -> Any: ...
        @overload
        def __call__(self, a: Any, b: Lazy, /, *args: P.args, **kwargs: P.kwargs) -> Any: ...
        @overload
        def __call__(
            self, a: DeviceArray, b: ArrayLike, /, *args: P.args, **kwargs: P.kwargs
        ) -> DeviceArray: ...
        @overload
        def __call__(
            self, a: ArrayLike, b: DeviceArray, /, *args: P.args, **kwargs: P.kwargs
        ) -> DeviceArray: ...
        @overload
        def __call__(
            self, a: ArrayLike, b: ArrayLike, /, *args: P.args, **kwargs: P.kwargs
        ) -> NDArray[Any]: ...
        @overload
        def __call__(self, a: ArrayLike = ..., /, **by_name: Any) -> Any: ...

    Job: TypeAlias = Callable[Concatenate[Any, P], Any]

    def gives_number(job: Job[P]) -> Reduction[P, np.number[Any]]: ...
    def gives_index(job: Job[P]) -> Reduction[P, np.intp]: ...
    def gives_bool(job: Job[P]) -> Reduction[P, np.bool]: ...
    def takes_two(job: Callable[Concatenate[Any, Any, P], Any]) -> Binary[P]: ...
else:

    def _unchanged(job: Any) -> Any:
        return job

    gives_number = gives_index = gives_bool = takes_two = _unchanged
