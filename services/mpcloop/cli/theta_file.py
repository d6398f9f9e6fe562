"""θ as a JSON file, by name, for `mpcloop theta export` and `import`."""

import json

from mpcloop.problem import Array, InputError, Schema
from mpcloop.store import Version

FORMAT = 1


def dumps(schema: Schema, version: Version) -> str:
    contents = {
        "format": FORMAT,
        "problem": schema.name,
        "version": version.number,
        "reason": version.reason,
        "theta": schema.theta.named(version.theta),
        "fitted": schema.theta.named(version.fitted),
    }
    return json.dumps(contents, indent=2, ensure_ascii=False) + "\n"


def loads(schema: Schema, text: bytes, file: str, current: Version) -> tuple[Array, Array]:
    """Return θ and its fitted model. Names that the file leaves out keep their `current` values."""
    try:
        contents = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(file, f"is not JSON: {error}") from None
    if not isinstance(contents, dict) or not isinstance(contents.get("theta"), dict):
        raise InputError(file, 'expected {"theta": {NAME: VALUE, ...}}')
    if contents.get("format", FORMAT) != FORMAT:
        raise InputError(file, f"has format {contents['format']!r}; this release reads {FORMAT}")
    if contents.get("problem", schema.name) != schema.name:
        raise InputError(file, f"is for the problem {contents['problem']!r}, not {schema.name!r}")
    theta = schema.theta.vector(contents["theta"], current.theta)
    return theta, schema.theta.vector(contents.get("fitted"), current.fitted, field="fitted")
