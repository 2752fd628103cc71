"""Where each feature's bins lie: in a histogram, and in a binned table."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from gbdt_gpu.backends.records import BIN_COUNT, NARROW_BIN, STORAGE, WIDE_BIN


def borders(sizes: np.ndarray) -> np.ndarray:
    """Where runs of these sizes begin when laid end to end, and where the last one ends."""
    return np.append(0, np.cumsum(sizes, dtype=np.int64))


def runs(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The ranges from each start, end to end."""
    ends = borders(sizes)
    return np.arange(ends[-1]) + np.repeat(starts - ends[:-1], sizes)


@dataclass(frozen=True)
class BinLayout:
    """Features in the order in which they are stored. A feature's position in it is its *place*.

    In a histogram, place p has the bins `offsets[p]` to `offsets[p + 1]`: one for missing values,
    then one or more for present values. The first places are stored in columns, with a bin for
    every row, and there is at least one column. The others are *sparse*: a row stores only those
    of their bins that are not the default, which is the bin of the table's blank value.

        places:   |    0     |    1     |  2  |  3  |  4  |  5  |  6  |  7  |
        storage:  | column 0 | column 1 |    column 2     |     sparse      |

    A column of several places is a *bundle*. It numbers all their bins, and a row holds the first
    of its bins that is no default, or else the first place's default. In a histogram, the default
    bin of a bundled or sparse feature is what its other bins leave of the node's sums.
    """

    offsets: np.ndarray
    # The largest value of each bin: NaN for missing values, +inf for a feature's last.
    upper: np.ndarray
    # The single value that each bin is believed to hold, or NaN if it holds a range.
    exact_values: np.ndarray
    # Of each place: its feature, and the bin of the table's blank value.
    features: np.ndarray
    defaults: np.ndarray
    # Each column's first place, and then the first sparse place.
    first_place: np.ndarray

    @property
    def arrays(self) -> tuple[np.ndarray, ...]:
        """The fields, in order."""
        return tuple(getattr(self, field.name) for field in fields(self))

    @cached_property
    def n_places(self) -> int:
        return len(self.features)

    @cached_property
    def n_columns(self) -> int:
        return len(self.first_place) - 1

    @cached_property
    def first_sparse(self) -> int:
        return int(self.first_place[-1])

    @cached_property
    def n_sparse(self) -> int:
        return self.n_places - self.first_sparse

    @cached_property
    def has_bundles(self) -> bool:
        return self.first_sparse > self.n_columns

    @cached_property
    def n_bins(self) -> int:
        return int(self.offsets[-1])

    @property
    def histogram_bytes(self) -> int:
        """Each bin has two int64 sums."""
        return 16 * self.n_bins

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.diff(self.offsets)

    @cached_property
    def column_offsets(self) -> np.ndarray:
        """Each column's first bin, and then the first sparse bin."""
        return self.offsets[self.first_place]

    @cached_property
    def column_of(self) -> np.ndarray:
        """Each place's column, as a ROUTE names it. Sparse places count on from the last."""
        stored = np.repeat(np.arange(self.n_columns), np.diff(self.first_place))
        return np.append(stored, self.n_columns + np.arange(self.n_sparse))

    @cached_property
    def bundled(self) -> np.ndarray:
        """Which places share a column."""
        return np.bincount(self.column_of)[self.column_of] > 1

    @cached_property
    def shifts(self) -> np.ndarray:
        """Where each place's bins begin among its column's."""
        stored = slice(self.first_sparse)
        shifts = self.offsets[stored] - self.column_offsets[self.column_of[stored]]
        return np.append(shifts, np.zeros(self.n_sparse, np.int64))

    @cached_property
    def storage(self) -> np.ndarray:
        """A STORAGE for each place."""
        table = np.column_stack([self.column_of, self.shifts, self.sizes, self.defaults])
        return table.astype(np.int32).view(STORAGE).ravel()

    @cached_property
    def place_of(self) -> np.ndarray:
        """The inverse of `features`."""
        places = np.zeros(self.features.max() + 1, np.int64)
        places[self.features] = np.arange(self.n_places)
        return places

    @cached_property
    def bin_type(self) -> np.dtype:
        return WIDE_BIN if self.sizes.max() > BIN_COUNT[NARROW_BIN] else NARROW_BIN

    def bin_range(self, place: int) -> slice:
        """Where one place's bins lie in a histogram."""
        return slice(self.offsets[place], self.offsets[place + 1])

    def bins_of(self, places: np.ndarray) -> np.ndarray:
        """The positions of these places' bins in a histogram."""
        return runs(self.offsets[places], self.sizes[places])

    def arranged(self, places: np.ndarray, first_place: np.ndarray) -> "BinLayout":
        """Some of the places, in a new order and new columns."""
        bins = self.bins_of(places)
        return BinLayout(
            offsets=borders(self.sizes[places]),
            upper=self.upper[bins],
            exact_values=self.exact_values[bins],
            features=self.features[places],
            defaults=self.defaults[places],
            first_place=first_place,
        )

    def only(self, columns: np.ndarray) -> "BinLayout":
        """Some of the columns, and every sparse place."""
        counts = np.diff(self.first_place)[columns]
        sparse = np.arange(self.first_sparse, self.n_places)
        places = np.append(runs(self.first_place[columns], counts), sparse)
        return self.arranged(places, borders(counts))

    def without_exact_values(self) -> "BinLayout":
        """A layout in which no value is a stray."""
        return replace(self, exact_values=np.full(self.n_bins, np.nan))
