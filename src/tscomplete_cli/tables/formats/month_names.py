"""The names of the months in several languages, in full or abbreviated.

A file's encoding may be unknown, so names are compared by their ASCII letters: `März` is `mrz` in UTF-8 and Latin-1.
"""

import re
from collections.abc import Collection
from functools import cache
lazy import unicodedata

_NAMES_BY_LANGUAGE = {
    "en": "January February March April May June July August September October November December",
    "de": "Januar Februar März April Mai Juni Juli August September Oktober November Dezember",
    "de-AT": "Jänner Feber März April Mai Juni Juli August September Oktober November Dezember",
    "fr": "Janvier Février Mars Avril Mai Juin Juillet Août Septembre Octobre Novembre Décembre",
    "es": "Enero Febrero Marzo Abril Mayo Junio Julio Agosto Septiembre Octubre Noviembre Diciembre",
    "it": "Gennaio Febbraio Marzo Aprile Maggio Giugno Luglio Agosto Settembre Ottobre Novembre Dicembre",
    "pt": "Janeiro Fevereiro Março Abril Maio Junho Julho Agosto Setembro Outubro Novembro Dezembro",
    "nl": "Januari Februari Maart April Mei Juni Juli Augustus September Oktober November December",
    "pl": "Styczeń Luty Marzec Kwiecień Maj Czerwiec Lipiec Sierpień Wrzesień Październik Listopad Grudzień",
    "sv": "Januari Februari Mars April Maj Juni Juli Augusti September Oktober November December",
    "da": "Januar Februar Marts April Maj Juni Juli August September Oktober November December",
    "no": "Januar Februar Mars April Mai Juni Juli August September Oktober November Desember",
}
_IRREGULAR_SPELLINGS = {"maerz": 3, "mrt": 3}
ENGLISH_MONTH_NUMBERS = {name[:3].lower(): number for number, name in enumerate(_NAMES_BY_LANGUAGE["en"].split(), 1)}


def parse_month_name(text: str) -> int:
    """Return the number of the month from 1, or 0 if `text` is not its name or a prefix of at least 3 letters."""
    return _build_month_numbers().get(_extract_letters(text), 0)


def list_month_names(examples: Collection[str]) -> list[str]:
    """Return the 12 names: those among `examples`, and the others in the same language, length and case."""
    examples_by_month = {month: text for text in examples if (month := parse_month_name(text))}
    letters = {month: _extract_letters(text) for month, text in examples_by_month.items()}

    def score_language(names: list[str]) -> tuple[int, int]:
        pairs = [(_extract_letters(names[month - 1]), text) for month, text in letters.items()]
        return sum(name.startswith(text) for name, text in pairs), sum(name == text for name, text in pairs)

    names = max(map(str.split, _NAMES_BY_LANGUAGE.values()), key=score_language)
    longest = max(examples_by_month.values(), key=len)
    if score_language(names)[1] < len(letters) or len(longest) == 3:
        names = [name[:3] + "." * longest.endswith(".") for name in names]
    return [examples_by_month.get(month) or match_case(name, longest) for month, name in enumerate(names, 1)]


def match_case(name: str, example: str) -> str:
    return name.upper() if example.isupper() else name.lower() if example.islower() else name


@cache
def _build_month_numbers() -> dict[str, int]:
    """Map each prefix to its month, with accented letters both omitted and reduced to ASCII. `jui` is ambiguous."""
    numbers = dict(_IRREGULAR_SPELLINGS)
    for names in _NAMES_BY_LANGUAGE.values():
        for number, name in enumerate(names.split(), 1):
            for length in range(3, len(name) + 1):
                for prefix in map(_extract_letters, (name[:length], unicodedata.normalize("NFD", name[:length]))):
                    numbers[prefix] = number if numbers.get(prefix, number) == number else 0
    return numbers


def _extract_letters(text: str) -> str:
    """Keep digits and signs too, so that `mar-1` is not a month."""
    return re.sub(r"[^\x00-\x7f]|\.$", "", text.lower())
