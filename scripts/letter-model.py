#!/usr/bin/env python3
"""Writes recorder/src/redact/letters.txt, which says how likely each letter is after two others in a word.

It counts letters in Debian's word lists and in the names that some PHP applications and libraries use. DokuWiki
and Laravel are left out, so that tests can check the table on them.
`scripts/setup letters` installs the packages.

The table has a line for each pair of letters and a column for each next letter, where 0 is the edge of a word and 1 to
26 are a to z. A cell is the letter's cost in half bits, added to the code of the character "0".
"""

import math
import random
import re
import unicodedata
from collections import Counter
from pathlib import Path

SYMBOLS = 27
MAX_HALF_BITS = 30
# Each source's share of the counts.
LANGUAGES = {"american-english": 0.28, "ngerman": 0.04, "french": 0.03, "spanish": 0.03}
LANGUAGES |= {"italian": 0.02, "dutch": 0.02, "portuguese": 0.02, "swedish": 0.01}
NAMES, COMPOUNDS = 0.40, 0.15
LIBRARIES = ["../wordpress/wp-admin", "../wordpress/wp-includes", "../mediawiki/includes"]
LIBRARIES += ["Composer", "Doctrine", "League", "Monolog", "PHPUnit", "PhpParser", "Symfony/Component", "Twig"]
# How much the estimates from three, two, one and no letters weigh.
MIXTURE = (0.85, 0.11, 0.03, 0.01)

Words = dict[str, float]


def language(name: str) -> Words:
    text = Path("/usr/share/dict", name).read_bytes().decode("latin-1" if name == "swedish" else "utf-8")
    text = unicodedata.normalize("NFKD", text.lower()).encode("ascii", "ignore").decode()
    return dict.fromkeys(re.findall(r"^[a-z]+$", text, re.MULTILINE), 1.0)


def names_in_code() -> Words:
    """The words of identifiers. One that few files use may be part of a hash, and is left out."""
    files: Counter[str] = Counter()
    for library in LIBRARIES:
        for path in sorted(Path("/usr/share/php", library).rglob("*.php")):
            if "Resources" not in path.parts:
                words = re.findall(r"[A-Z]?[a-z]{2,}|[A-Z]{2,}(?![a-z])", path.read_text("latin-1"))
                files.update({word.lower() for word in words})
    return {word: math.sqrt(count) for word, count in sorted(files.items()) if count >= 3}


def compounds(words: Words) -> Words:
    """Pairs of words with nothing between them, as in "recentchanges"."""
    chosen = random.Random(1).choices(list(words), list(words.values()), k=200_000)
    return dict.fromkeys(map(str.__add__, chosen[::2], chosen[1::2]), 1.0)


def main() -> None:
    names = names_in_code()
    sources = [(language(name), share) for name, share in LANGUAGES.items()]
    sources += [(names, NAMES), (compounds(names), COMPOUNDS)]
    # The shares of each next letter, by the letters before it.
    after: dict[tuple[int, ...], list[float]] = {}
    for words, share in sources:
        triples: dict[tuple[int, int, int], float] = {}
        for word, weight in words.items():
            symbols = [0, 0, *(ord(letter) - ord("a") + 1 for letter in word), 0]
            for triple in zip(symbols, symbols[1:], symbols[2:], strict=False):
                triples[triple] = triples.get(triple, 0) + weight
        total = sum(triples.values())
        for (first, second, third), weight in triples.items():
            for before in (first, second), (second,), ():
                after.setdefault(before, [0.0] * SYMBOLS)[third] += weight * share / total

    def estimate(before: tuple[int, ...]) -> list[float]:
        """A pair that words hardly ever have says little of what follows it."""
        counts = [count + 1e-7 for count in after.get(before, [0.0] * SYMBOLS)]
        return [count / sum(counts) for count in counts]

    lines = []
    for first in range(SYMBOLS):
        for second in range(SYMBOLS):
            estimates = zip(estimate((first, second)), estimate((second,)), estimate(()), strict=True)
            chances = (sum(map(float.__mul__, MIXTURE, (*it, 1 / SYMBOLS))) for it in estimates)
            lines.append("".join(chr(ord("0") + min(round(-2 * math.log2(it)), MAX_HALF_BITS)) for it in chances))
    (Path(__file__).parent.parent / "recorder/src/redact/letters.txt").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
