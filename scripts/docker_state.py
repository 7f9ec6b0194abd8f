"""Checks Docker for the setup scripts. Exits 0 with a base image, 10 without, 11 with no engine."""

import os
import sys

from runner.cli.console import say
from runner.cli.progress import progress
from runner.environments.image_store import BOOTSTRAPPED_BASE, DEFAULT_BASE
from runner.errors import RunnerError
from runner.hosts.local import LocalHost
from runner.machines.machine import Machine


def main() -> int:
    failure = 11
    try:
        with progress() as observer:
            images = Machine(LocalHost(), observer).images
            failure = 10
            if "--pull" in sys.argv or os.environ.get("RUNNER_BASE_IMAGE"):
                say(f"Base image: {images.base.name}")
                return 0
            return 0 if images.find(BOOTSTRAPPED_BASE) or images.find(DEFAULT_BASE) else failure
    except RunnerError as error:
        say(error.cause)
        return failure


if __name__ == "__main__":
    sys.exit(main())
