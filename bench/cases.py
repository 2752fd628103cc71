"""What the benchmark runs, and what each result is held against."""

from dataclasses import dataclass, replace

from bench.libraries import FITS, OURS, PEERS, Settings
from bench.tables import Shape

FIT, PREDICT, EXPLAIN, MEMORY = "fit", "predict", "explain", "memory"


@dataclass(frozen=True)
class Case:
    """Ours is to be `target` times as fast, or as small, as the best of `rivals`."""

    name: str
    shape: Shape
    settings: Settings
    target: float
    rivals: tuple[str, ...] = ("XGBoost",)
    kind: str = FIT
    libraries: tuple[str, ...] = tuple(FITS)

    @property
    def title(self) -> str:
        growth, rounds = self.settings.growth, self.settings.rounds
        return f"{self.shape}, {growth}, {rounds} round{'s' * (rounds > 1)}"


_DEEP, _LEAFY, _SMALL = Settings(), Settings(leaves=255), Settings(leaves=31)
_LIGHTGBM, _PAIR = ("LightGBM",), (OURS, "XGBoost")
TALL = Shape(1_000_000, 28, source="higgs")
WIDE = Shape(50_000, 500, source="epsilon")
CLASSES = Shape(581_000, 54, classes=7, indicators=44, source="covtype")
SPARSE = Shape(1_000_000, 100_000, entries=50)
GPU_SHAPES = {
    "tall": replace(TALL, rows=11_000_000),
    "wide": replace(WIDE, rows=400_000, features=2_000),
    "classes": CLASSES,
}


def _predict(name: str, depth: int, target: float, symmetric: bool = False) -> Case:
    """CatBoost is a rival only for symmetric trees, for which alone it has a fast way."""
    rivals = ("CatBoost",) if symmetric else ("XGBoost", "hessboost")
    return Case(
        name=name,
        shape=replace(TALL, rows=500_000),
        settings=Settings(rounds=500, depth=depth, symmetric=symmetric),
        target=target,
        rivals=rivals,
        kind=PREDICT,
        libraries=(OURS, *rivals) if symmetric else (OURS, *rivals, "CatBoost"),
    )


def _cpu_cases() -> list[Case]:
    large, with_hessboost = replace(TALL, rows=10**7), (*_PAIR, "hessboost")
    return [
        Case("tall", TALL, _DEEP, 1.5, PEERS),
        Case("wide", WIDE, _DEEP, 2, PEERS),
        Case("leaves", TALL, _LEAFY, 1.5, PEERS),
        Case("classes", CLASSES, _DEEP, 1.5, PEERS),
        Case("sparse", SPARSE, _LEAFY, 1, _LIGHTGBM, libraries=(OURS, *_LIGHTGBM)),
        Case("flights", Shape(260_000, 18, source="flights"), _SMALL, 1, PEERS),
        Case("small", Shape(10_000, 20), _SMALL, 1.3, PEERS),
        _predict("predict-6", depth=6, target=1.5),
        _predict("predict", depth=8, target=1.2),
        _predict("predict-symmetric", depth=6, target=1, symmetric=True),
        Case("memory", large, Settings(5), 1, kind=MEMORY, libraries=with_hessboost),
    ]


def _gpu_cases() -> list[Case]:
    fits = [
        Case(name + suffix, shape, settings, 3, libraries=(*_PAIR, "LightGBM", "CatBoost"))
        for name, shape in GPU_SHAPES.items()
        for suffix, settings in (("", _DEEP), ("-leaves", _LEAFY))
    ]
    return [*fits, Case("predict", TALL, Settings(rounds=500), 2, kind=PREDICT, libraries=_PAIR)]


def _shrunk(case: Case) -> Case:
    """A fifth of the rounds and the rows; a sparse case shrinks further, and in width too."""
    shape, settings = case.shape, case.settings
    if shape.entries:
        shape = replace(shape, rows=shape.rows // 20, features=shape.features // 20)
        settings = replace(settings, rounds=settings.rounds // 4)
    elif shape.rows * shape.features < 10**6:
        return case
    else:
        shape = replace(shape, rows=shape.rows // 5)
    return replace(case, shape=shape, settings=replace(settings, rounds=settings.rounds // 5))


def cases(device: str, threads: int, full: bool) -> list[Case]:
    placed = []
    for case in _cpu_cases() if device == "cpu" else _gpu_cases():
        settings = replace(
            case.settings, classes=case.shape.classes, device=device, threads=threads
        )
        placed.append(replace(case, settings=settings))
    return placed if full else list(map(_shrunk, placed))
