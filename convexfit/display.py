"""One description of a result, shown as text in a terminal and as HTML in a notebook."""

from __future__ import annotations

import html
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


def plain(value: object) -> str:
    """A value as one line of inert text: six digits for a number, control characters spelt out."""
    if value is None:
        return ""
    text = f"{value:.6g}" if isinstance(value, float) else str(value)
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


class Figure(str):
    """A number that has been formatted already."""


def frame(values: Any, names: Sequence[str] | None = None, index: Any = None) -> Any:
    import pandas

    return pandas.DataFrame(values, index, names)


@dataclass(frozen=True)
class Grid:
    """A table. With no header it is a list of labelled facts. Numbers are aligned to the right."""

    rows: Sequence[Sequence[object]]
    header: Sequence[str] = ()

    def numeric(self) -> list[bool]:
        """For each column, whether it holds numbers."""
        columns = zip(*self.rows, strict=True)
        return [
            bool(self.header) and any(isinstance(cell, int | float | Figure) for cell in column) for column in columns
        ]

    def text(self) -> str:
        lines = [[plain(cell) for cell in row] for row in (self.header, *self.rows) if row]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        pads = [str.rjust if numeric else str.ljust for numeric in self.numeric()]
        return "\n".join(
            "  ".join(pad(cell, width) for cell, width, pad in zip(line, widths, pads, strict=True)).rstrip()
            for line in lines
        )

    def html(self) -> str:
        sides = ["right" if numeric else "left" for numeric in self.numeric()]

        def line(tag: str, row: Sequence[object]) -> str:
            pairs = zip(row, sides, strict=True)
            cells = (f'<{tag} style="text-align:{side}">{_escaped(cell)}</{tag}>' for cell, side in pairs)
            return f"<tr>{''.join(cells)}</tr>"

        head = f"<thead>{line('th', self.header)}</thead>" if self.header else ""
        return f"<table>{head}<tbody>{''.join(line('td', row) for row in self.rows)}</tbody></table>"


def _escaped(value: object) -> str:
    # A notebook would typeset whatever stands between two dollar signs of one text node.
    return html.escape(plain(value)).replace("$", "<span>$</span>")


class Shown:
    """Gives a result its text and notebook forms from one method, `report`."""

    def report(self) -> Sequence[str | Grid]:
        """Sentences and tables, in reading order."""
        raise NotImplementedError

    def _parts(self) -> list[str | Grid]:
        return [part for part in self.report() if isinstance(part, str) or part.rows]

    def __repr__(self) -> str:
        return "\n\n".join(plain(part) if isinstance(part, str) else part.text() for part in self._parts())

    def _repr_html_(self) -> str:
        parts = (f"<p>{_escaped(part)}</p>" if isinstance(part, str) else part.html() for part in self._parts())
        return f"<div>{''.join(parts)}</div>"
