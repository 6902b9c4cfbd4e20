"""The public surface as plain data: calls with their parameters, commands with their flags, and routes.

At a release, run ``python tests/support/surface.py > tests/fixtures/surface/COMMIT.json``.
"""

import inspect
import json
import re

import typer.main

import tallyrec
import tallyrec.cli
from tallyrec.server.routes import App


def parameters(call):
    return [
        [name, parameter.kind.name, None if parameter.default is parameter.empty else repr(parameter.default)]
        for name, parameter in inspect.signature(call).parameters.items()
    ]


def library():
    """Each public name, with its parameters if it can be called and None if it is an attribute."""
    public = {name: getattr(tallyrec, name) for name in tallyrec.__all__}
    public["compat.implicit.Recommender"] = tallyrec.compat.implicit.Recommender
    public["Table"] = inspect.get_annotations(tallyrec.compare)["return"]
    found = {}
    for name, value in public.items():
        if inspect.isclass(value) and issubclass(value, Exception):
            found[name] = None
            continue
        found[name] = parameters(value)
        for attribute, member in inspect.getmembers(value) if inspect.isclass(value) else ():
            if not attribute.startswith("_"):
                found[f"{name}.{attribute}"] = parameters(member) if inspect.isroutine(member) else None
    return found


def is_documented(name):
    """Users make no `Interactions` or `Scan`, and a field counts only if its class's docstring lists it."""
    class_name, _, attribute = name.partition(".")
    if class_name not in ("Interactions", "Scan"):
        return True
    owner = getattr(tallyrec, class_name)
    member = getattr(owner, attribute, None)
    if inspect.isroutine(member) or isinstance(member, property):
        return True
    return bool(attribute) and attribute in re.findall(
        r"\w+", " ".join(re.findall(r"(?m)^\S.*", inspect.getdoc(owner))[1:])
    )


def commands():
    """Each command's flags with their defaults, and its arguments by place."""
    found = {}
    for name, command in typer.main.get_command(tallyrec.cli.make_app()).commands.items():
        arguments = [p for p in command.params if p.param_type_name == "argument"]
        for place, argument in enumerate(arguments, 1):
            found[f"{name} argument {place}"] = [argument.required, argument.nargs]
        for option in (p for p in command.params if p.param_type_name == "option"):
            for flag in (*option.opts, *option.secondary_opts):
                found[f"{name} {flag}"] = [option.required, option.is_flag, repr(option.default)]
    return found


def routes():
    """Each route, and each field of its query, body and answer with whether a request must give it."""
    schema = App(None, False).openapi()

    def fields(content):
        name = content["content"]["application/json"]["schema"].get("$ref", "").split("/")[-1]
        shape = schema["components"]["schemas"].get(name, {})
        return {field: field in shape.get("required", ()) for field in shape.get("properties", ())}

    found = {}
    for path, methods in schema["paths"].items():
        for method, operation in methods.items():
            route = f"{method.upper()} {path}"
            found[route] = None
            for parameter in operation.get("parameters", ()):
                found[f"{route} query {parameter['name']}"] = parameter["required"]
            if "requestBody" in operation:
                found |= {
                    f"{route} body {name}": must for name, must in fields(operation["requestBody"]).items()
                }
            if "application/json" in operation["responses"]["200"].get("content", ()):
                found |= {f"{route} answer {name}": None for name in fields(operation["responses"]["200"])}
    return found


if __name__ == "__main__":
    documented = {name: entry for name, entry in library().items() if is_documented(name)}
    parts = {"library": documented, "commands": commands(), "routes": routes()}
    lines = {
        part: ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
        for part, entries in parts.items()
    }
    print("{" + ",\n".join(f'"{part}": {{\n{text}\n}}' for part, text in lines.items()) + "}")
