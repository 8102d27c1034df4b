import json
from typing import Annotated

from typer import Argument, Option

import facefit

_LABEL_WIDTH = 22


def info(
    model: Annotated[str, Argument(help="A bundled model's name or a model file.")] = "default",
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """Describe a model: its points, what it estimates, its recipe, its data and their terms."""
    loaded = facefit.load(model)
    facts = {
        "scheme": loaded.scheme.name,
        "points": len(loaded.scheme),
        "parts": list(loaded.scheme.parts),
        "estimates": list(loaded.estimates),
        "with_mesh": list(loaded.mesh_estimates) or None,
        "stages": len(loaded.cascade.stages),
        **loaded.info,
    }
    if as_json:
        print(json.dumps(facts))
        return
    for name, fact in facts.items():
        items = [f"{key}={value}" for key, value in fact.items()] if isinstance(fact, dict) else fact
        separator = "\n" + " " * (_LABEL_WIDTH + 1) if name == "sources" else ", "
        text = separator.join(map(str, items)) if isinstance(items, list | tuple) else items
        print(name.replace("_", " ").ljust(_LABEL_WIDTH), text)
