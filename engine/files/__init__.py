"""The way out for every output: it appears whole or not at all, and never in place of the user's own work."""

from engine.files.checks import check_outputs, check_replaceable, check_suffix, may_overwrite, overwriting
from engine.files.staging import cannot_write, scratch_prefix, staged

__all__ = [
    "cannot_write",
    "check_outputs",
    "check_replaceable",
    "check_suffix",
    "may_overwrite",
    "overwriting",
    "scratch_prefix",
    "staged",
]
