"""Rows of cells under a header: delimited text and spreadsheets."""

import csv
import io
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from schemas.errors import UserError
from trainer.data.readers.opening import TextFile, open_bytes
from trainer.data.readers.table import Cells, found
from trainer.data.readers.values import as_text

if TYPE_CHECKING:
    from python_calamine import CalamineWorkbook

_HEADER_WITHIN = 30  # rows
_SEPARATORS = ",;\t|"
_GUARDS = ("'=", "'+", "'-", "'@")  # how exporters keep a spreadsheet from running a cell


class Grid:
    """A table of rows under a header.

    The header is the first row to name the most wanted columns, so titles above it are skipped.
    """

    def __init__(
        self, path: Path, rows: Callable[[], Cells], unit: str, wanted: Sequence[str]
    ) -> None:
        self._path = path
        self._rows = rows
        self.unit = unit
        self.fit = (0, 0)
        self._start = 0
        self._header: Sequence[Any] = ()
        self.names: Sequence[str] = ()
        with suppress(UserError):  # this may be the wrong separator; if not, reading will say it
            for index, (_, row) in enumerate(islice(rows(), _HEADER_WITHIN)):
                names = [as_text(cell)[:200] for cell in row]
                count = found(names, wanted)
                fit = (count, sum(map(bool, names)))
                # Of rows that name nothing, the first with several cells is the likeliest.
                if count > self.fit[0] or (self.fit[1] < min(fit[1], 2) and not self.fit[0]):
                    self.fit, self._start, self._header, self.names = fit, index + 1, row, names

    def cells(self, names: Sequence[str]) -> Cells:
        places = defaultdict(list)
        for place, name in enumerate(self.names):
            places[name].append(place)
        groups = [places[name] for name in names]
        firsts = [group[0] for group in groups]
        repeated = [(place, group) for place, group in enumerate(groups) if len(group) > 1]
        header = self._header
        width = max(i for i, name in enumerate(self.names) if name) + 1
        for line, row in islice(self._rows(), self._start, None):
            if _blank(row):
                continue
            if len(row) != width and (len(row) < width or not _blank(row[len(header) :])):
                raise UserError(
                    f"{self._path}, line {line}: expected {width} cells, found {len(row)}; "
                    "a cell that holds a separator or a line break must be in double quotes"
                )
            if row == header:  # exports joined end to end
                continue
            cells = [_unguarded(row[i]) for i in firsts]
            for place, group in repeated:
                cells[place] = [_unguarded(row[i]) for i in group]
            yield line, cells


def _unguarded(cell: Any) -> Any:
    return cell[1:] if isinstance(cell, str) and cell.startswith(_GUARDS) else cell


def _blank(row: Iterable[Any]) -> bool:
    for cell in row:  # noqa: SIM110 - this runs for every row, and a generator costs more
        if str(cell).strip():
            return False
    return True


def delimited(file: TextFile, wanted: Sequence[str]) -> Grid:
    csv.field_size_limit(2**31 - 1)

    def read(separator: str, quoted: bool = True) -> Grid:
        return Grid(file.path, partial(_split, file, separator, quoted), "line", wanted)

    grids = {separator: read(separator) for separator in _SEPARATORS}
    separator = max(grids, key=lambda separator: grids[separator].fit)
    grid = grids[separator]
    if separator == "\t" and _never_quotes(file, grid):
        return read(separator, quoted=False)
    return grid


def _never_quotes(file: TextFile, grid: Grid) -> bool:
    """Many programs write TSV with no quoting, so that a cell can start with a quotation."""
    tabs = len(grid.names) - 1
    if all(line.count("\t") == tabs or not line.strip() for line in file):
        try:
            deque(grid.cells(()), maxlen=0)
        except UserError:
            return True
    return False


def _split(file: TextFile, separator: str, quoted: bool) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(
        file,
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    line = 1
    try:
        for row in reader:
            yield line, row
            line = reader.line_num + 1
    except csv.Error:
        raise UserError(
            f"{file.path}, line {line}: a quoted cell is not closed, or a quote inside it is not "
            'doubled ("")'
        ) from None


def spreadsheet(path: Path, wanted: Sequence[str]) -> Grid:
    """The first sheet to have the most wanted columns."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with open_bytes(path) as file:
            book = CalamineWorkbook.from_filelike(io.BytesIO(file.read()))
        sheets = [_cells(book, name) for name in book.sheet_names]
    except CalamineError as error:
        raise UserError(
            f"{path} cannot be read as a spreadsheet ({error}); if it is a zip archive, unpack it"
        ) from None
    grids = (Grid(path, partial(enumerate, rows, 1), "row", wanted) for rows in sheets)
    return max(grids, key=lambda grid: (grid.fit[0], bool(grid.names)))


def _cells(book: "CalamineWorkbook", name: str) -> list[list[Any]]:
    """A cell that is merged over several rows belongs to each of them."""
    from python_calamine import MergedCellsNotSupported

    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        merges = sheet.merged_cell_ranges
    except MergedCellsNotSupported:
        sheet, merges = book.get_sheet_by_name(name, load_merged_cells=False), []
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    for (top, column), (bottom, _) in merges:
        for row in rows[top + 1 : bottom + 1]:
            row[column : column + 1] = rows[top][column : column + 1]
    return rows
