"""A program that follows any release's docs keeps working."""

import json
from pathlib import Path

import pytest
from support import surface

RELEASES = sorted(Path(__file__).with_name("fixtures").glob("surface/*.json"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.stem)
def released(request):
    return json.loads(request.param.read_text())


def positional(parameters):
    return [name for name, kind, _ in parameters if kind.startswith("POSITIONAL")]


def is_kept(parameter, parameters):
    """A parameter keeps its name, kind and default. It may gain a default, and a keyword may gain a place."""
    name, kind, default = parameter
    kinds = (kind, "POSITIONAL_OR_KEYWORD") if kind == "KEYWORD_ONLY" else (kind,)
    return any(new[0] == name and new[1] in kinds and default in (None, new[2]) for new in parameters)


def test_released_calls_keep_their_parameters_and_defaults(released):
    now = surface.library()
    assert released["library"].keys() <= now.keys()
    for name, old in released["library"].items():
        if old is None or not surface.is_documented(name):
            continue
        new = now[name]
        assert [parameter for parameter in old if not is_kept(parameter, new)] == [], name
        assert positional(new)[: len(positional(old))] == positional(old), name
        assert all(parameter[2] is not None for parameter in new if parameter not in old), name


def test_released_commands_keep_their_flags_and_defaults(released):
    now = surface.commands()
    assert {key: now.get(key) for key in released["commands"]} == released["commands"]
    old_commands = {key.split()[0] for key in released["commands"]}
    added = now.keys() - released["commands"].keys()
    assert [key for key in added if key.split()[0] in old_commands and now[key][0]] == []


def test_released_routes_keep_their_fields_and_require_no_more(released):
    now = surface.routes()
    assert released["routes"].keys() <= now.keys()
    on_old_routes = [key for key in now if " ".join(key.split()[:2]) in released["routes"]]
    assert [key for key in on_old_routes if now[key] and not released["routes"].get(key)] == []
