"""Build the images, run commands in them on a mounted file, and compare with the host's results."""

import argparse
import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
COMPILING, NO_GPU = "is compiling code", "is using the CPU, because"
TRAIN = (
    "train table.csv --target late --model {}.json --n-estimators 8 --n-jobs 2 --subsample 0.8 "
    "--validation-fraction 0.2 --eval-metric auc"
)
PREDICT = "predict {0}.json table.csv --output {0}.csv"
SOURCES = """
from gbdt_gpu.backends.cuda.programs import KERNELS
from gbdt_gpu.files import __file__, Path, source_digest
folders = (path for path in sorted(Path(__file__).parent.iterdir()) if path != KERNELS)
print(source_digest(*folders, KERNELS))
"""
# Looks up kernels as a GPU would.
KERNELS = """
import sys
from gbdt_gpu.backends.cuda import compiler, programs
from gbdt_gpu.formulas.losses import logistic_loss as formula
import cupy
split, histogram = programs.with_gains("split"), programs.histogram(32, 2, 1024, 1)
for architecture in sys.argv[1:]:
    for program in split, histogram, programs.apply(formula):
        compiler.cubin_path(program, int(architecture))
"""


class Failure(Exception):
    pass


class Setting(NamedTuple):
    """How a container is started."""

    title: str
    user: str = ""
    read_only: bool = False
    env: Mapping[str, str] = {}
    compiles: bool = False


def _other_cpu() -> dict[str, str]:
    from llvmlite import binding

    features = binding.get_host_cpu_features().flatten().replace("+avx512", "-avx512")
    return {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features}


USUAL = Setting("as its own user")
STRANGER = Setting("as any user, read-only, for another CPU", "12345:12345", True, _other_cpu())
COLD = Setting(
    "with a cold cache, read-only", "12345:12345", True, {"GBDT_GPU_PRECOMPILED": ""}, True
)


def capture(*command: str | Path, cwd: Path | None = None) -> str:
    """Both streams of a command that must succeed."""
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run(
        command, cwd=cwd, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    if done.returncode:
        raise Failure(f"{' '.join(map(str, command))} failed:\n{done.stdout}")
    return done.stdout


def _works(*command: str) -> bool:
    path = shutil.which(command[0])
    return bool(path) and not subprocess.run(command, capture_output=True).returncode


class Engine:
    """Docker or Podman."""

    def __init__(self, name: str) -> None:
        self.command = [name]

    def build_flags(self, base: str | None) -> list[str]:
        return [f"--build-arg=BASE={base}"] if base else []

    def build(self, target: str, base: str | None, arguments: Sequence[str]) -> str:
        image, flags = f"gbdt-gpu:{target}", self.build_flags(base)
        flags += [f"--build-arg={argument}" for argument in arguments]
        if certificates := os.environ.get("PIP_CERT"):
            flags.append(f"--secret=id=pip-cert,src={certificates}")
        flags += ["--file=docker/Dockerfile", f"--target={target}", f"--tag={image}"]
        if subprocess.run([*self.command, "build", *flags, "."], cwd=ROOT).returncode:
            raise Failure(f"{image} could not be built")
        return image

    def _flags(self, data: Path, setting: Setting) -> list[str]:
        flags = [f"--volume={data}:/data:z", *(f"--env={k}={v}" for k, v in setting.env.items())]
        return flags + [f"--user={setting.user}"] * bool(setting.user)

    def run(
        self, image: str, data: Path, setting: Setting, words: list[str], program: str = ""
    ) -> str:
        """Give `words` to the image's entry point, or to `program`."""
        flags = self._flags(data, setting) + ["--read-only"] * setting.read_only
        flags += [f"--entrypoint={program}"] * bool(program)
        return capture(*self.command, "run", "--rm", "--network=none", *flags, image, *words)

    def close(self) -> None:
        pass


class Buildah(Engine):
    """Needs no daemon, no registry, and nothing of the kernel but chroot and bind mounts."""

    BASE = "localhost/gbdt-gpu-base"

    def __init__(self) -> None:
        self.command = ["buildah", "--storage-driver=vfs"]
        self._containers: dict[str, str] = {}

    def _ask(self, *words: str | Path) -> str:
        return subprocess.check_output([*self.command, *words], text=True).strip()

    def _make_base(self) -> None:
        files = ROOT / "build" / "base.tar"
        if not files.exists():
            files.parent.mkdir(exist_ok=True)
            print("Making a base with debootstrap", flush=True)
            capture(ROOT / "docker" / "base.sh", files)
        container = self._ask("from", "scratch")
        self._ask("add", "--quiet", container, files, "/")
        self._ask("commit", "--quiet", "--rm", container, self.BASE)
        files.unlink()

    def build_flags(self, base: str | None) -> list[str]:
        if not base and not _works(*self.command, "inspect", "--type=image", self.BASE):
            self._make_base()
        flags = ["--isolation=chroot", "--layers", "--ignorefile=docker/Dockerfile.dockerignore"]
        return flags + super().build_flags(base or self.BASE)

    def run(
        self, image: str, data: Path, setting: Setting, words: list[str], program: str = ""
    ) -> str:
        # A container costs a copy of every file, so one serves, with a new /tmp each time.
        if image not in self._containers:
            self._containers[image] = self._ask("from", "--pull-never", image)
        config = json.loads(self._ask("inspect", "--type=image", image))["OCIv1"]["config"]
        start = [program] if program else config["Entrypoint"]
        with tempfile.TemporaryDirectory() as scratch:
            # There is no --read-only, but these are the only folders where a stranger would cache.
            Path(scratch).chmod(0o555 if setting.read_only else 0o1777)
            flags = [f"--volume={scratch}:{folder}" for folder in ("/tmp", "/var/tmp")]
            flags += ["--isolation=chroot", *self._flags(data, setting)]
            return capture(
                *self.command, "run", *flags, self._containers[image], "--", *start, *words
            )

    def close(self) -> None:
        while self._containers:
            self._ask("rm", self._containers.popitem()[1])


def find_engine(name: str | None) -> Engine:
    name = name or next((tool for tool in ("docker", "podman") if _works(tool, "info")), "buildah")
    if not shutil.which(name):
        raise Failure(
            f"{name} is not installed; this needs Docker, Podman, or buildah and debootstrap"
        )
    return Buildah() if name == "buildah" else Engine(name)


def write_table(path: Path) -> None:
    """Large enough for two threads, with text and missing values."""
    draw, lines = random.Random(0), ["x,y,count,city,shop,late"]
    for _ in range(20_000):
        x, y, count, city, shop = draw.random(), draw.random(), *map(draw.randrange, (9, 7, 90))
        late = x * y + city / 20 + shop % 3 / 10 > draw.random()
        lines.append(f"{x:.5f},{y:.5f},{count or ''},city {city},shop {shop},{late:d}")
    path.write_text("\n".join(lines) + "\n")


def fingerprint(output: str) -> str:
    if not (match := re.search(r"^Fingerprint: +(\w+)", output, re.MULTILINE)):
        raise Failure(f"there is no fingerprint in:\n{output}")
    return match[1]


def judge(output: str, expected: str, compiles: bool, misses_gpu: bool) -> None:
    if fingerprint(output) != expected:
        raise Failure(f"the fingerprint is not the host's {expected}:\n{output}")
    for notice, due in (COMPILING, compiles), (NO_GPU, misses_gpu):
        if (notice in output) != due:
            raise Failure(f"{notice!r} should {'' if due else 'not '}be in:\n{output}")


def check(engine: Engine, image: str, data: Path, expected: str, setting: Setting) -> None:
    commands = (command.format("image").split() for command in (TRAIN, PREDICT))
    output = "".join(engine.run(image, data, setting, command) for command in commands)
    judge(output, expected, setting.compiles, image.endswith("cuda"))
    if (data / "image.csv").read_bytes() != (data / "host.csv").read_bytes():
        raise Failure(f"the predictions of {image} are not the host's")
    for path in data.glob("image.*"):
        path.unlink()
    print(f"{image}, {setting.title}: fingerprint {expected} and predictions as on the host")


def examine(
    engine: Engine, image: str, data: Path, expected: str, options: argparse.Namespace
) -> str:
    """Check an image, and give its size."""
    if engine.run(image, data, USUAL, ["-u"], "id").split()[-1] == "0":
        raise Failure(f"{image} runs as root")
    if capture(sys.executable, "-c", SOURCES) not in engine.run(
        image, data, USUAL, ["-c", SOURCES], "python"
    ):
        raise Failure(f"{image} holds other sources than this checkout")
    for setting in USUAL, STRANGER, *[COLD] * (options.cold and image.endswith("cpu")):
        check(engine, image, data, expected, setting)
    engine.run(image, data, STRANGER, ["-c", "import s3fs, dask.dataframe"], "python")
    engine.run(image, data, USUAL, ["worker", "--help"], "dask")
    if image.endswith("cuda"):
        words = ["-c", KERNELS, *options.architectures.split()]
        if COMPILING in engine.run(image, data, STRANGER, words, "python"):
            raise Failure(f"{image} lacks kernels for one of {options.architectures}")
        print(f"{image} has kernels for {options.architectures}")
    size = engine.run(image, data, Setting("", "0:0"), ["-sxb", "--exclude=/data", "/"], "du")
    return f"{image}: {int(size.split()[-2]) / 1e6:,.0f} MB unpacked"


def _options() -> argparse.Namespace:
    usual = re.findall('ARG ARCHITECTURES="(.*)"', (ROOT / "docker" / "Dockerfile").read_text())[0]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["cpu", "cuda"])
    parser.add_argument("--engine", choices=["docker", "podman", "buildah"])
    parser.add_argument("--base", help="an image with Python 3.11")
    parser.add_argument("--cuda", choices=["cuda12", "cuda13"], default="cuda13")
    parser.add_argument("--architectures", default=usual, help="default: %(default)r")
    parser.add_argument("--cold", action="store_true", help="also run without the compiled code")
    return parser.parse_args()


def main() -> None:
    options, sizes = _options(), []
    engine = find_engine(options.engine)
    for_cuda = f"CUDA_EXTRA={options.cuda}", f"ARCHITECTURES={options.architectures}"
    with tempfile.TemporaryDirectory() as folder:
        (data := Path(folder)).chmod(0o777)
        write_table(data / "table.csv")
        (data / "table.csv").chmod(0o644)
        host = sys.executable, "-m", "gbdt_gpu"
        commands = (
            f"{command} --device numpy".format("host").split() for command in (TRAIN, PREDICT)
        )
        expected = fingerprint("".join(capture(*host, *command, cwd=data) for command in commands))
        for target in [options.only] if options.only else ["cpu", "cuda"]:
            image = engine.build(target, options.base, for_cuda if target == "cuda" else ())
            try:
                sizes.append(examine(engine, image, data, expected, options))
            finally:
                engine.close()
    print(*sizes, sep="\n")


if __name__ == "__main__":
    try:
        main()
    except Failure as failure:
        sys.exit(f"error: {failure}")
