"""The ways in which a job ends early on purpose."""

import re
from pathlib import Path

GdalError = Exception
"""To catch around a call into GDAL, and nothing more: rasterio gives GDAL's own errors no public class."""


class Refusal(Exception):
    """A job that cannot be done. Each named error is one. The message is one line: the cause and the way out."""

    def __init__(self, message: str) -> None:
        super().__init__(without_secrets(" ".join(message.split())))


class OptionError(Refusal):
    """An option is missing, out of range, or at odds with another."""


class InputError(Refusal):
    """A raster or a vector layer is missing, damaged, or not of the kind that the job needs."""


class RasterOpenError(InputError):
    """GDAL cannot open a raster. The plugin then has QGIS, whose GDAL knows more formats, export it."""


class DatasetError(InputError):
    """A dataset folder, or a layer of labels, cannot be trained or scored on."""


class TooLargeError(Refusal):
    """The input is past a stated limit."""


class OutputError(Refusal):
    """An output cannot be written, or would replace something that must be kept."""


class OverwriteError(OutputError):
    """An output would replace the user's own work, which takes `overwrite`."""

    def __init__(self, path: Path, problem: str) -> None:
        super().__init__(f"{path} {problem}. Choose another name, or give --overwrite to replace that.")
        self.path, self.problem = path, problem

    def __reduce__(self) -> tuple[type, tuple[Path, str]]:
        return type(self), (self.path, self.problem)  # so that it can cross a pool of processes


class ModelError(Refusal):
    """A model file is missing, damaged, too new, or for another task."""


class DownloadError(Refusal):
    """Pretrained weights are not on this machine, and cannot be fetched."""


class DeviceError(Refusal):
    """The device is absent, out of memory, or gives wrong results."""


class MissingDependencyError(Refusal):
    """An optional library is not installed."""


class ClusterError(Refusal):
    """A Dask cluster cannot be reached, or failed."""


class TrainingError(Refusal):
    """A training run cannot go on."""


class BatchError(Refusal):
    """Some of a batch's images were refused. The others were mapped."""


class Cancelled(Exception):
    """The caller asked for the job to stop."""


def without_secrets(text: str) -> str:
    """Drop logins and query strings, which carry keys and signatures, from any address in the text."""
    text = re.sub(r"(?<=://)(?:[^/\s]*|[^/\s:]*:[^\s@]*)@", "", text)
    text = re.sub(r"(?i)(Bearer|Basic) \S+", r"\1", text) if "Authorization" in text else text
    text = re.sub(r"\?[^\s'\"=]*=[^\s'\"]*", "", text)
    return re.sub(r"""(?i)\b(password|pwd|userpwd)=('[^']*'|"[^"]*"|\S+)""", r"\1=***", text)
