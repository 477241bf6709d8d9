"""Conversion of plotly's rich text to LaTeX, in which every other character stays text."""

import html
import re
import unicodedata

_TAGS = {"<sup>": r"\textsuperscript{", "<sub>": r"\textsubscript{", "<b>": r"\textbf{"}
_TAGS |= {"</sup>": "}", "</sub>": "}", "</b>": "}", "<br>": r"\\{}"}
_GREEK = dict(
    zip(
        "αβγδεζηθκλμνξπρστφχψωΓΔΘΛΠΣΦΩ",
        "alpha beta gamma delta varepsilon zeta eta theta kappa lambda mu nu xi pi rho sigma tau "  # noqa: SIM905
        "phi chi psi omega Gamma Delta Theta Lambda Pi Sigma Phi Omega".split(),
        strict=True,
    )
)
_MATH_COMMANDS = _GREEK | {
    "·": "cdot",
    "×": "times",
    "↔": "leftrightarrow",
    "→": "to",
    "∞": "infty",
}
_MATH_COMMANDS |= {
    "≤": "le",
    "≥": "ge",
    "√": "surd",
    "±": "pm",
    "\\": "backslash",
    "~": "sim",
    "‖": "|",
}
_ESCAPES = {character: f"$\\{name}$" for character, name in _MATH_COMMANDS.items()}
_ESCAPES |= {character: f"\\{character}" for character in "%&#_{}"} | {
    character: f"${character}$" for character in "<>|"
}
_ESCAPES |= {"−": "$-$", "^": r"\^{}", "$": r"$\$$", "Ṽ": r"\~V", "¼": "1/4", "–": "--", "\n": " "}


def convert_to_tex(text: str) -> str:
    """Convert plotly's rich text to ASCII LaTeX, escaping every special character."""
    result, depth = "", 0
    for token in re.split(f"({'|'.join(_TAGS)})", text):
        if token not in _TAGS:
            result += "".join(map(_escape_character, html.unescape(token)))
        elif depth or not token.startswith("</"):
            result += _TAGS[token]
            depth += _TAGS[token].count("{") - _TAGS[token].count("}")
    return result + "}" * depth


def _escape_character(character: str) -> str:
    if character in _ESCAPES:
        return _ESCAPES[character]
    if character.isascii():
        return character if character.isprintable() else " "
    # Drop accents, and replace other non-ASCII characters, which pdfLaTeX may lack, with "?".
    base_characters = [
        base for base in unicodedata.normalize("NFKD", character) if not unicodedata.combining(base)
    ]
    escaped = "".join(
        _escape_character(base) if base != character else "?" for base in base_characters
    )
    is_superscript = unicodedata.decomposition(character).startswith("<super>")
    return rf"\textsuperscript{{{escaped}}}" if is_superscript else escaped
