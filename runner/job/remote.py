"""Reads `host` and `cloud`, the keys that put a target on another machine."""

import ipaddress
import math
import re
from collections.abc import Mapping

import yaml

from runner.job import limits
from runner.job.document import Unquoted
from runner.job.mistakes import quote
from runner.job.model import Cloud
from runner.text import closest

DEFAULT_MAX_HOURS = 1.0

_SSH_FORM = "ssh://[user@]name[:port]"
_CONTEXT = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.+-]*")
_USER = re.compile(r"\w[\w.@+-]*", re.ASCII)
_ADDRESS = re.compile(r"(?:\w[\w.-]*|\[(?P<ipv6>[\w:.%-]+)\])(?::(?P<port>[0-9]{1,5}))?", re.ASCII)
_TYPED_TAGS = [f"tag:yaml.org,2002:{name}" for name in ("null", "bool", "int", "float")]


def host(text: str) -> str:
    """Parses an SSH URL, or the name of a Docker context."""
    scheme, separator, rest = text.partition("://")
    # Look for a password first, since every other message quotes the text.
    if ":" in (rest if separator else text).rpartition("@")[0]:
        raise ValueError(f"a password cannot be used: write {_SSH_FORM}, and log in with a key")
    if scheme.lower() == "ssh" and separator:
        return _ssh_url(rest.removesuffix("/"))
    if _CONTEXT.fullmatch(text):
        return text
    if separator:
        hint = "; for another kind of address, make one with `docker context create`"
    else:
        hint = f"; write ssh://{text}" if _ADDRESS.fullmatch(text.rpartition("@")[2]) else ""
    raise ValueError(f"{quote(text)} is not {_SSH_FORM} or a Docker context's name{hint}")


def _ssh_url(destination: str) -> str:
    url = f"ssh://{destination}"
    user, at, address = destination.rpartition("@")
    if "/" in destination:
        raise ValueError(f"{quote(url)} has a path: write {_SSH_FORM}")
    if user.startswith("-") or address.startswith("-"):
        raise ValueError(f"{quote(url)}: ssh would take a name that starts with - for an option")
    match = _ADDRESS.fullmatch(address)
    if not match or (at and not _USER.fullmatch(user)):
        hint = "; an IPv6 address goes in [ ]" if address.count(":") > 1 else ""
        raise ValueError(f"{quote(url)} is not {_SSH_FORM}{hint}")
    if match["port"] and not 0 < int(match["port"]) < 2**16:
        raise ValueError(f"{quote(url)}: a port is a number from 1 to 65535")
    if match["ipv6"]:
        try:
            ipaddress.IPv6Address(match["ipv6"])
        except ValueError:
            raise ValueError(f"{quote(match['ipv6'])} is not an IPv6 address") from None
    return url


def cloud(value: object) -> Cloud:
    if not isinstance(value, dict):
        raise ValueError("expected what to rent, such as `{accelerators: T4, infra: aws}`")
    resources = {key: _with_yaml_types(item) for key, item in value.items()}
    hours = resources.pop("max_hours", None)
    _check_resources(resources)
    return Cloud(resources, DEFAULT_MAX_HOURS if hours is None else _max_hours(str(hours)))


def _with_yaml_types(value: object) -> object:
    """Gives unquoted values their YAML types, so that SkyPilot gets `use_spot: false` as false."""
    if isinstance(value, dict):
        return {key: _with_yaml_types(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_yaml_types(item) for item in value]
    text = str(value)
    if "${" in text:
        raise ValueError("${name} is filled in only in command, params and env")
    tag = yaml.resolver.Resolver().resolve(yaml.ScalarNode, text, (True, False))
    if not isinstance(value, Unquoted) or tag not in _TYPED_TAGS:
        return text
    try:
        typed = yaml.safe_load(text)
        if math.isfinite(typed or 0):
            return typed
    except (ValueError, OverflowError):
        pass
    raise ValueError(f"{quote(text)} is not a usable number; if it is text, quote it")


def _max_hours(text: str) -> float:
    try:
        if 0 < float(text) <= limits.MAX_CLOUD_HOURS:
            return float(text)
    except ValueError:
        pass
    raise ValueError(
        f"max_hours: {quote(text)} is not a number above 0 and up to {limits.MAX_CLOUD_HOURS}, "
        "such as 0.5 or 2"
    )


def _check_resources(resources: Mapping[str, object]) -> None:
    for key in resources:
        if key == "autostop":
            raise ValueError("the runner sets autostop itself: use max_hours")
        if closest(key, ["max_hours", "max_hourly_cost"]) == "max_hours":
            raise ValueError(f"{quote(key)} is not read here: write max_hours, right under `cloud`")
    if _names_container(resources.get("image_id")):
        raise ValueError(
            "a `docker:` image_id leaves no Docker engine to run the job: "
            "name your container with the target's `image`"
        )
    for key in ("any_of", "ordered"):
        choices = resources.get(key)
        for choice in choices if isinstance(choices, list) else []:
            if isinstance(choice, dict):
                _check_resources(choice)


def _names_container(image_id: object) -> bool:
    if isinstance(image_id, dict):
        return "docker" in image_id or any(map(_names_container, image_id.values()))
    return str(image_id).strip().startswith("docker:")
