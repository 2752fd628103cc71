"""What can be told of docker/ without building. `make images` and `make manifests` do the rest."""

import re
import runpy
import tomllib
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

DOCKER = Path(__file__).parents[1] / "docker"


def manifest(name):
    return yaml.safe_load((DOCKER / name).read_text())


@pytest.fixture(scope="module")
def images():
    return runpy.run_path(str(DOCKER / "images.py"))


@pytest.mark.parametrize("name", ["compose.yaml", "compose.gpu.yaml"])
def test_compose_opens_nothing_to_the_outside(name):
    for service in manifest(name)["services"].values():
        assert not service.keys() & {"ports", "network_mode", "privileged"}


def test_workers_see_the_data_where_the_job_does_and_each_has_its_own_gpu():
    services, gpus = (manifest(name)["services"] for name in ("compose.yaml", "compose.gpu.yaml"))
    assert set(gpus) == set(services) - {"scheduler", "train"}
    for name in gpus:
        assert services[name]["volumes"][0] == services["train"]["volumes"][0] + ":ro"
        assert f"--scheduler={services[name]['command'][0]}" in services["train"]["command"]
    asked = [each["deploy"]["resources"]["reservations"]["devices"] for each in gpus.values()]
    assert [device["device_ids"] for (device,) in asked] == [["0"], ["1"]]


def test_the_job_asks_for_a_gpu_is_not_root_and_resumes():
    job = manifest("job.yaml")["spec"]
    pod = job["template"]["spec"]
    (container,) = pod["containers"]
    assert container["resources"]["limits"]["nvidia.com/gpu"] == 1
    assert pod["securityContext"]["runAsNonRoot"] is True
    assert job["backoffLimit"] > 0
    assert any(word.startswith("--checkpoint=s3://") for word in container["args"])


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_an_image_ends_as_a_user_that_kubernetes_can_tell_from_root(target):
    stage = (DOCKER / "Dockerfile").read_text().split(f" AS {target}\n")[1].split("\nFROM ")[0]
    assert re.findall(r"^USER (.*)", stage, re.MULTILINE)[-1] == "1000:1000"


@pytest.mark.parametrize("cuda", ["cuda12", "cuda13"])
def test_the_pins_agree_with_each_other_and_with_the_project(cuda):
    lines = "".join((DOCKER / "pins" / f"{name}.txt").read_text() for name in ("cpu", cuda))
    pins = {tuple(line.split("==")) for line in lines.splitlines() if not line.startswith("#")}
    versions = dict(pins)
    assert len(versions) == len(pins)
    project = tomllib.loads((DOCKER.parent / "pyproject.toml").read_text())["project"]
    extras = (project["optional-dependencies"][name] for name in ("dask", "s3", cuda))
    for needed in map(Requirement, sum(extras, project["dependencies"])):
        assert versions[canonicalize_name(needed.name)] in needed.specifier, "run docker/pin.sh"


@pytest.mark.parametrize(
    ("output", "misses_gpu", "complaint"),
    [
        ("Fingerprint:  abd", False, "not the host's"),
        ("Device:  cpu", False, "no fingerprint"),
        ("Fingerprint:  abc\ngbdt_gpu is compiling code for this CPU", False, "should not be"),
        ("Fingerprint:  abc", True, "should be"),
    ],
)
def test_the_check_of_an_image_can_fail(images, output, misses_gpu, complaint):
    images["judge"]("Fingerprint:  abc", "abc", False, False)
    with pytest.raises(images["Failure"], match=complaint):
        images["judge"](output, "abc", False, misses_gpu)


@pytest.mark.parametrize(
    ("statuses", "chosen"),
    [((0, 0), "docker"), ((1, 0), "podman"), ((1, 1), "buildah")],
)
def test_a_client_without_its_engine_is_passed_over(
    images, tmp_path, monkeypatch, statuses, chosen
):
    for name, status in zip(("docker", "podman", "buildah"), (*statuses, 0), strict=True):
        (tmp_path / name).write_text(f"#!/bin/sh\nexit {status}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert images["find_engine"](None).command[0] == chosen
