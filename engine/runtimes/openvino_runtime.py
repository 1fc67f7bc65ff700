"""A network run by OpenVINO, on an x86 CPU."""

import numpy as np
from numpy.typing import NDArray

from engine.runtimes.compiled import Compiled
from engine.runtimes.runtime import not_finite


class OpenVinoRuntime:
    on_cpu = True

    def __init__(self, compiled: Compiled, remark: str = "") -> None:
        self.compiled, self.card, self.alignment, self._remark = compiled, compiled.card, compiled.alignment, remark

    def logits(self, pixels: NDArray[np.uint8], *, borders: bool = False, threads: int = 1) -> NDArray[np.float32]:
        found = [self.compiled.run(image, threads)[: 1 + borders] for image in pixels]
        logits = (
            found[0][0]
            if len(found) == 1 and not borders
            else np.concatenate([np.concatenate(own, 1) for own in found])
        )
        if not np.isfinite(logits.sum()):
            raise not_finite(self)
        return logits

    def rest(self) -> None:
        self.compiled.rest()

    def __str__(self) -> str:
        return f"the CPU, through OpenVINO{self._remark}"
