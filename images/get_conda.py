"""get_conda.py FOLDER LOCK PACKAGE...: installs packages from conda-forge, at the lock's versions.

The lock only constrains versions, so one file serves several sets of packages and platforms.
"""

import asyncio
import sys
import tempfile
from pathlib import Path

import rattler


async def install(folder: str, lock: str, *packages: str) -> None:
    records = await rattler.solve(
        ["conda-forge"],
        packages,
        constraints=Path(lock).read_text().split(),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    with tempfile.TemporaryDirectory() as cache:
        await rattler.install(
            records, Path(folder).absolute(), cache_dir=cache, show_progress=False
        )


if __name__ == "__main__":
    asyncio.run(install(*sys.argv[1:]))
