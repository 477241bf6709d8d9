"""Conversion between settings and the query string of a URL."""

from urllib.parse import parse_qsl, urlencode

from ssmamp_widgets.explorer.fields import FIELDS, apply_changes
from ssmamp_widgets.explorer.settings import Settings

FORMAT_VERSION = "2"
"""In format 1, which a link without a version also has, AMP ignores `damping`."""

_SERVER_KEYS = "theme", "template", "token"
_MAX_REPORTED_ERRORS = 3


def format_query(settings: Settings) -> str:
    """Return a query with every setting, so that the link survives a change of the defaults."""
    values = {name: _format_value(getattr(settings, name)) for name in FIELDS}
    return "?" + urlencode({"v": FORMAT_VERSION} | values, safe=",")


def parse_query(link: str, defaults: Settings | None = None) -> tuple[Settings, str]:
    """Return the settings in `link`, and a warning about values that fell back to `defaults`."""
    values = dict(parse_qsl(_extract_query(link), keep_blank_values=True))
    settings, errors = defaults or Settings(), []
    if (version := values.pop("v", "1")) not in ("1", FORMAT_VERSION):
        return settings, (
            f"This link has format {version!r:.20}, but this ssmamp reads formats 1 to "
            f"{FORMAT_VERSION}. The defaults are shown."
        )
    if values.get("matrix") == "file" and not settings.file_spectrum:
        del values["matrix"]
        errors.append("its spectrum came from a file, which a link cannot carry")
    # Apply these last: step is clamped to iterations, and a change of algorithm can reset damping.
    for name, text in sorted(values.items(), key=lambda item: item[0] in ("step", "damping")):
        if (version, name, settings.algorithm) == ("1", "damping", "amp") and settings.is_onsager:
            continue
        try:
            settings = settings if name in _SERVER_KEYS else apply_changes(settings, **{name: text})
        except ValueError as error:
            errors.append(str(error))
    if len(errors) > _MAX_REPORTED_ERRORS:
        errors[_MAX_REPORTED_ERRORS:] = [f"and {len(errors) - _MAX_REPORTED_ERRORS} more"]
    message = f"Defaults are used for part of this link: {'; '.join(errors)}."
    return settings, message if errors else ""


def _extract_query(link: str) -> str:
    """Return the text between "?" and "#". The "?" is optional unless `link` is a URL."""
    _, separator, query = link.partition("#")[0].rpartition("?")
    return query if separator or "://" not in query else ""


def _format_value(value: object) -> str:
    if isinstance(value, tuple):
        return ",".join(value)
    return str(value).removesuffix(".0")
