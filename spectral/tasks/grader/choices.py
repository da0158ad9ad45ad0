"""Reading answers that are lettered options."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from spectral.tasks.grader.clauses import NEGATION, asserted
from spectral.tasks.grader.latex import boxes, undressed
from spectral.tasks.grader.locating import CONCLUSION, Answer
from spectral.tasks.grader.options import options_in
from spectral.tasks.grader.picking import ENDORSES, leading, settled, shifted
from spectral.tasks.grader.statements import Statement, split, words

_LETTER = re.compile(
    r"(?<!\w)[(\[] *(?P<bracketed>[A-Za-z]) *[)\]]|(?i:\b(?:option|choice|letter) +)(?P<named>[A-Z])\b"
    r"|(?<![\w'’°.^_\\-])(?<!\d )(?P<bare>[A-Z])(?![\w'’^_(]|[-.]\w| *[=+<>])"
    r"|^[\s:]*(?P<small>[a-z])(?=\)|[.\s]*$)"
)
_NAME = r"(?<![\w-])(?<!\d[.,/]){}(?!\w|[.,/]\d)"
_WORD_NOT_LETTER = re.compile(r"[AI] (?!(?:is|because|since|or|and|as)\b)\w")


def letter_of(accepted: str, prompt: str) -> str | None:
    """The option that an accepted answer is, by its letter or by its text."""
    options = options_in(prompt)
    bare = undressed(accepted).strip(" .")
    if match := re.fullmatch(r"\(?([A-Za-z])\)?", bare):
        letter = match[1].upper()
        # A small letter on its own is more likely a variable.
        if letter in options or (not options and (not bare.islower() or len(bare) > 1 or letter <= "D")):
            return letter
    named = [letter for letter, name in options.items() if _name(name) == _name(bare)]
    labelled = [letter for letter, name in options.items() if _name(f"({letter}) {name}") == _name(bare)]
    return (named + labelled)[0] if len(named + labelled) == 1 else None


def _name(text: str) -> str:
    return " ".join(undressed(text).lower().split()).strip(".")


@dataclass(frozen=True)
class Choices:
    """A `Reader` of options, picked by letter or by name."""

    prompt: str

    @cached_property
    def _names(self) -> dict[str, list[str]]:
        return {letter: undressed(text).lower().split() for letter, text in options_in(self.prompt).items()}

    @cached_property
    def _negative(self) -> bool:
        return any(s.asks and NEGATION.search(s.text) for s in list(split(self.prompt))[-30:])

    def _by_name(self, text: str) -> list[Answer]:
        """The options that are named. "Dark red" does not name "red" as well."""
        lowered = text.lower()
        found = [
            Answer(letter, *match.span())
            for letter, name in self._names.items()
            if name and all(word in lowered for word in name)
            for match in re.finditer(_NAME.format(r"\s+".join(map(re.escape, name))), text, re.IGNORECASE)
        ]
        kept: list[Answer] = []
        for one in sorted(found, key=lambda one: (one.start, -one.end)):
            if not kept or one.end > kept[-1].end:
                kept.append(one)
        return kept

    def _by_letter(self, text: str) -> list[Answer]:
        named = self._by_name(text)[:50]
        found = []
        for match in _LETTER.finditer(text):
            letter = match[match.lastindex or 0].upper()
            offered = letter in self._names or not self._names or (match["bracketed"] or "").isupper()
            in_name = any(one.start <= match.start() < one.end and one.end - one.start > 1 for one in named)
            before_name = any(one.value == letter and one.start == match.end() + 1 for one in named)
            is_word = match["bare"] and _WORD_NOT_LETTER.match(text, match.start()) and not before_name
            if offered and not in_name and not is_word:
                found.append(
                    Answer(letter, match.start("small") if match["small"] else match.start(), match.end())
                )
        return found

    def _found(self, text: str) -> list[Answer]:
        return self._by_letter(text) or self._by_name(text)

    def _pick(self, statement: Statement) -> Answer | None:
        """The one option that a statement picks. Naming several picks none."""
        text = undressed(statement.text)
        # An option's own words may hold a negation.
        for name in self._by_name(text)[:50]:
            if NEGATION.search(text, name.start, name.end):
                return self.opening(statement) or shifted(name, statement)
        find = self._by_letter if self._by_letter(text) else self._by_name
        # Among three or more, comparing two is only a step.
        found = self._found(asserted(text, find, negative=self._negative, ranks=len(self._names) == 2))
        return shifted(found[0], statement) if len({one.value for one in found}) == 1 else None

    def _lead(self, text: str) -> Answer | None:
        letters, names = self._by_letter(text), self._by_name(text)
        return leading(text, sorted(letters + names, key=lambda one: one.start))

    def opening(self, statement: Statement) -> Answer | None:
        """A letter or a name, alone or together."""
        text = undressed(statement.text)
        found = self._lead(text)
        if found is None or found.value is None:
            return None
        rest = text[found.end :]
        name = words(" ".join(self._names.get(str(found.value), [])))
        alone = sum(word not in name for word in words(rest)) < 2 and not ENDORSES.search(rest)
        return shifted(found, statement) if alone or rest.startswith((".", ")")) else None

    def marked(self, statement: Statement) -> Answer | None:
        """The option that leads, or else the only one that is picked."""
        text = undressed(statement.text)
        if found := self._lead(text):
            return shifted(found, statement)
        if found := self._pick(statement):
            return found
        # An answer that is no option still replaces an earlier one.
        refuses = boxes(statement.text) or re.match(r"\W*(?:none|neither|\([A-Z]\))", text, re.IGNORECASE)
        return Answer(None, statement.start, statement.start) if refuses else None

    def in_prose(self, said: Sequence[Statement]) -> Answer | None:
        """The option that the statements settle on. A conclusion that hedges settles on none."""
        last = said[-1].text if said else ""
        if CONCLUSION.match(last) and " or " in last and self._found(last) and not self._pick(said[-1]):
            return None
        return settled(said, self._pick)

    def agrees(self, answer: Answer, accepted: Sequence[str]) -> bool:
        """Whether it is an accepted option."""
        return answer.value in [letter_of(one, self.prompt) for one in accepted]
