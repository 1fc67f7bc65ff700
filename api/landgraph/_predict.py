"""`predict` is two jobs under one name: files to files, and an array to arrays."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, Protocol, cast, overload

import numpy as np

from engine.api import function
from engine.jobs import predict as files
from engine.jobs import predict_array as arrays

OfFiles = ParamSpec("OfFiles")
OfArray = ParamSpec("OfArray")


class Predict(Protocol[OfArray, OfFiles]):
    @overload
    def __call__(self, *arguments: OfArray.args, **keywords: OfArray.kwargs) -> arrays.ArrayResult: ...
    @overload
    def __call__(self, *arguments: OfFiles.args, **keywords: OfFiles.kwargs) -> files.PredictResult: ...


def _either(
    of_array: Callable[OfArray, arrays.ArrayResult], of_files: Callable[OfFiles, files.PredictResult]
) -> Predict[OfArray, OfFiles]:
    @functools.wraps(of_files)
    def either(task: str, images: Any, **keywords: Any) -> object:
        chosen: Callable[..., object] = of_array if isinstance(images, np.ndarray) else of_files
        return chosen(task, images, **keywords)

    either.__doc__ = f"{of_files.__doc__}\n\nWith an array, it writes nothing and returns arrays. {of_array.__doc__}"
    return cast(Predict[OfArray, OfFiles], either)


predict = _either(function(arrays.JOB), function(files.JOB))
