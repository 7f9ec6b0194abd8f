"""Finds the registry logins that one pull or build needs, so that the engine gets no others.

The engine may be on a rented VM, and the Docker SDK would send it every login with each build.
"""

import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

from runner.errors import NotReadyError

if TYPE_CHECKING:
    from docker import APIClient

Login = dict[str, str]
_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)(?::?-([^}]*))?\}")


def registry_of(image: str) -> str:
    """Returns the image's registry, under the name by which an engine looks for its login."""
    from docker import auth

    name: str = auth.resolve_index_name(auth.split_repo_name(image)[0])
    return auth.INDEX_URL if name == auth.INDEX_NAME else name


def find_login(registry: str) -> Login:
    """Returns the user's login, or {} if there is none. Raises if its credential helper fails."""
    from docker import auth
    from docker.errors import DockerException

    config = auth.load_config()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The SDK both warns and raises for a missing helper.
            return dict(config.resolve_authconfig(registry) or {})
    except (DockerException, ValueError, LookupError, TypeError) as error:
        helper = f"docker-credential-{config.get_credential_store(registry)}"
        said = error.__cause__ if isinstance(error, DockerException) else "its answer is no login"
        raise NotReadyError(
            f"the credential helper {helper} gave no login for {registry}: "
            + " ".join(str(said).split()),
            "Repair it, or take it out of `credsStore` and `credHelpers` in Docker's config.json.",
        ) from error


@contextmanager
def building_with(client: "APIClient", logins: Mapping[str, Login]) -> Iterator[None]:
    """Makes the client's `build` send these logins. Outside this context it sends none."""
    from docker import auth

    header = {"X-Registry-Config": auth.encode_header(dict(logins))} if logins else {}
    before = vars(client)["_set_auth_headers"]
    vars(client)["_set_auth_headers"] = lambda headers: headers.update(header)
    try:
        yield
    finally:
        vars(client)["_set_auth_headers"] = before


def base_images(dockerfile: str, arguments: Mapping[str, str]) -> list[str]:
    """Returns the images that a Dockerfile names in FROM and COPY --from, but not its stages."""
    variables: dict[str, str] = {}
    stages, images, in_a_stage = {"scratch"}, [], False

    def expand(text: str) -> str:
        return _VARIABLE.sub(lambda m: variables.get(m[1] or m[2]) or m[3] or "", text.strip("\"'"))

    without_comments = re.sub(r"(?m)^[ \t]*#.*\n?", "", dockerfile)
    for line in re.sub(r"\\[ \t\r]*\n", "", without_comments).splitlines():
        instruction, *words = line.split() or [""]
        named = []
        if instruction.upper() == "ARG" and not in_a_stage:
            for name, _, default in (word.partition("=") for word in words):
                variables[name] = arguments.get(name, expand(default))
        elif instruction.upper() == "FROM":
            in_a_stage, words = True, [word for word in words if not word.startswith("--")]
            named = words[:1]
        elif instruction.upper() == "COPY":
            named = [word.removeprefix("--from=") for word in words if word.startswith("--from=")]
        images += [n for n in map(expand, named) if n and not (n.isdigit() or n.lower() in stages)]
        if instruction.upper() == "FROM":
            stages.update(word.lower() for word in words[2:3])
    return list(dict.fromkeys(images))
