"""Install QGIS and pytest-qgis from conda-forge into a folder, for the plugin's tests."""

import asyncio
import sys
from pathlib import Path

import rattler
from rattler.shell import ActivationVariables, Shell, activate

PACKAGES = ["qgis 3.44.*", "python 3.12.*", "pip", "pytest"]


async def install(prefix: Path) -> None:
    records = await rattler.solve(["conda-forge"], PACKAGES, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False)
    script = activate(prefix, ActivationVariables(None, []), Shell.bash).script
    lines = [line for line in script.splitlines() if not line.startswith("export PATH=")]
    (prefix / "activate").write_text("\n".join([f'export PATH="{prefix}/bin:$PATH"', *lines, ""]))


if __name__ == "__main__":
    asyncio.run(install(Path(sys.argv[1]).resolve()))
