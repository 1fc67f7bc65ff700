"""The ways in which a job ends early on purpose."""

import re


class Refusal(Exception):
    """A job that cannot be done. The message is one line: the cause and the way out."""

    def __init__(self, message: str) -> None:
        super().__init__(without_secrets(" ".join(message.split())))


class Unopenable(Refusal):
    """GDAL cannot open a raster. The plugin then has QGIS, whose GDAL knows more formats, export it."""


class Cancelled(Exception):
    """The caller asked for the job to stop."""


def without_secrets(text: str) -> str:
    """Drop logins and query strings, which carry keys and signatures, from any address in the text."""
    text = re.sub(r"(?<=://)(?:[^/\s]*|[^/\s:]*:[^\s@]*)@", "", text)
    text = re.sub(r"(?i)(Bearer|Basic) \S+", r"\1", text) if "Authorization" in text else text
    text = re.sub(r"\?[^\s'\"=]*=[^\s'\"]*", "", text)
    return re.sub(r"""(?i)\b(password|pwd|userpwd)=('[^']*'|"[^"]*"|\S+)""", r"\1=***", text)
