"""Against moto's S3 server, on loopback. No test here can see other credentials or endpoints.

fsspec's memory:// stands for the other stores, whose clients would look for a metadata server.
"""

import errno
import io
import itertools
import logging
import os
import sys
import tempfile
import threading
from pathlib import Path

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pytest
from moto.server import create_backend_app
from s3fs import S3FileSystem
from werkzeug.serving import make_server

import gbdt_gpu as gg
from gbdt_gpu import remote
from gbdt_gpu.boosting.rounds import Boosting
from gbdt_gpu.files import atomic_write, locate
from tests.cli.samples import FLAGS, PARAMS, TABLE, X, command, library_model, refusal

DENIED = b"<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>"
NUMBERS = itertools.count()


class Server:
    """Refuses the HTTP methods in `denied`, and notes whether the last request was signed."""

    def __init__(self):
        self._app, self.denied = create_backend_app("s3"), set()

    def __call__(self, environ, respond):
        self.was_signed = "HTTP_AUTHORIZATION" in environ
        if environ["REQUEST_METHOD"] not in self.denied:
            return self._app(environ, respond)
        environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0))
        respond("403 Forbidden", [("Content-Length", str(len(DENIED)))])
        return [] if environ["REQUEST_METHOD"] == "HEAD" else [DENIED]


@pytest.fixture(scope="module", autouse=True)
def server(tmp_path_factory):
    (empty := tmp_path_factory.mktemp("aws") / "empty").touch()
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.upper().startswith(("AWS_", "FSSPEC_")) or name.lower().endswith("_proxy"):
                patch.delenv(name)
        for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
            patch.setenv(name, str(empty))
        patch.setenv("AWS_ACCESS_KEY_ID", "dummy")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "dummy")
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setitem(fsspec.config.conf, "s3", {})
        patch.setitem(fsspec.config.conf, "s3a", {})
        patch.setattr(logging.getLogger("werkzeug"), "disabled", True)
        running = make_server("127.0.0.1", 0, Server(), threaded=True)
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{running.port}")
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        S3FileSystem.clear_instance_cache()
        yield running.app
        S3FileSystem.clear_instance_cache()
        running.shutdown()
        running.server_close()


@pytest.fixture
def denied(server):
    yield server.denied
    server.denied.clear()


@pytest.fixture
def store():
    return S3FileSystem(use_listings_cache=False)


@pytest.fixture
def bucket(store):
    """Holds a.csv."""
    store.mkdir(url := f"s3://bucket-{next(NUMBERS)}")
    store.pipe_file(f"{url}/a.csv", TABLE.to_csv(index=False).encode())
    return url


@pytest.fixture(scope="module")
def model():
    return library_model()


def test_every_command_reads_and_writes_urls(bucket, store, model, capsys, monkeypatch):
    monkeypatch.setattr(remote, "_BLOCK_BYTES", 2000)
    monkeypatch.setattr(tempfile, "tempdir", os.getcwd())
    data, saved = f"{bucket}/a.csv", f"{bucket}/odd//m.json"
    store.pipe_file(f"{bucket}/c.toml", f'target = "y"\nvalid = ["{data}"]'.encode())
    assert command(f"train {data} --config {bucket}/c.toml --model {saved} {FLAGS}") == 0
    assert gg.load(saved).fingerprint() == model.fingerprint()
    assert list(gg.load(saved).history) == [data]
    more = f"--init-model {saved} --model more.json --memory-limit 1GB"
    assert command(f"train {data} --target y {more} {FLAGS}") == 0
    assert gg.load("more.json").n_rounds == 6
    assert command(f"predict {saved} {data} --output {bucket}/out.parquet --device cpu") == 0
    written = pd.read_parquet(io.BytesIO(store.cat_file(f"{bucket}/out.parquet")))
    assert np.array_equal(written["prediction"], model.predict(X))
    capsys.readouterr()
    assert command(f"evaluate {saved} {data} --target y --device cpu") == 0
    assert command(f"inspect {saved} --data {data}") == 0
    assert capsys.readouterr().out.count("rmse") == 3
    assert os.listdir() == ["more.json"]
    assert not store.list_multipart_uploads(bucket.removeprefix("s3://"))


@pytest.mark.parametrize("source", ["t", "t/", "t/**/*.parquet", "t/year=*", "t/*/part-?.parquet"])
def test_folders_and_patterns_are_read_as_on_disk(source, bucket, store):
    files = {"year=1/part-2": TABLE[:30], "year=1/part-10": TABLE[30:50], "year=2/part-1": TABLE}
    files |= {".staging/part-1": TABLE[:5], "year=2/_part-1": TABLE[:7]}
    files |= {"_temporary/part-1": TABLE[:3], "year=1/_temporary/0/part-1": TABLE[:3]}
    contents = {f"t/{name}.parquet": rows.to_parquet() for name, rows in files.items()}
    for name, content in (contents | {"t/_SUCCESS": b"", "t/year=2/part-3.parquet": b""}).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content)
        store.pipe_file(f"{bucket}/{name}", content)
    store.call_s3("put_object", Bucket=bucket.removeprefix("s3://"), Key="t/year=1/")
    local, in_s3 = (
        gg.read_dataset(path, "y").training_data.features for path in (source, f"{bucket}/{source}")
    )
    assert in_s3.names == local.names == (*X.columns, "year")
    assert np.array_equal(
        local.table.read(slice(None)), in_s3.table.read(slice(None)), equal_nan=True
    )


@pytest.mark.parametrize("source", ["**/*.parquet", "t/year=1"])
def test_a_delta_table_is_refused(source, bucket, store):
    store.pipe({f"{bucket}/t/_delta_log/0.json": b"{}", f"{bucket}/t/year=1/0.parquet": b"PAR1"})
    with pytest.raises(ValueError, match=f"{bucket}/t is a Delta table"):
        gg.read_dataset(f"{bucket}/{source}", "y")


def test_a_draft_has_no_name_that_a_kill_could_leave(bucket, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", os.getcwd())
    with atomic_write(f"{bucket}/out.csv"):
        assert not os.listdir()


def test_a_job_that_is_run_again_goes_on_from_its_checkpoint(bucket, model, monkeypatch):
    grown, grow = [], Boosting.grow

    def dying_once(*args):
        grown.append(None)
        if len(grown) == 3:
            raise SystemExit
        return grow(*args)

    monkeypatch.setattr(Boosting, "grow", dying_once)
    outputs = f"--model {bucket}/m.json --checkpoint {bucket}/fit.json --checkpoint-every 1"
    line = f"train {bucket}/a.csv --target y {outputs} {FLAGS}"
    with pytest.raises(SystemExit):
        command(line)
    assert gg.load(f"{bucket}/fit.json").n_rounds == 2
    assert command(line) == 0
    assert len(grown) == 4
    assert gg.load(f"{bucket}/m.json").fingerprint() == model.fingerprint()


def test_a_checkpoint_must_be_readable_but_may_fail_to_be_written(bucket, denied, model):
    data, url = gg.Dataset(X, TABLE["y"]), f"{bucket}/fit.json"
    denied.add("PUT")
    with pytest.warns(UserWarning, match="checkpoint was not written.*Access Denied"):
        assert gg.train(PARAMS, data, checkpoint=url).fingerprint() == model.fingerprint()
    denied.add("HEAD")
    with pytest.raises(PermissionError, match=url):
        gg.train(PARAMS, data, checkpoint=url)


def test_a_failed_write_leaves_the_earlier_object(bucket, denied, model):
    def half_written():
        with atomic_write(url) as file:
            file.write(b"half")
            raise OSError(errno.ENOSPC, "No space left on device")

    model.save(Path(url := f"{bucket}/m.json"))  # which drops a slash
    with pytest.raises(OSError, match="TMPDIR"):
        half_written()
    denied.add("PUT")
    with pytest.raises(PermissionError, match=url):
        library_model(TABLE[:50]).save(url)
    assert gg.load(url).fingerprint() == model.fingerprint()


@pytest.mark.parametrize(
    ("data", "output", "message"),
    [
        (
            "none.csv",
            "s3://no-bucket/m",
            "cannot write s3://no-bucket/m: its bucket does not exist",
        ),
        ("none.csv", "{}/models/", "cannot write {}/models/: it is a folder"),
        ("{}", "{}/a.csv", "cannot write {}/a.csv: it is also an input; choose another name"),
        ("{}/b.csv", "m", "{}/b.csv: No such file or directory"),
        ("{}/*.parquet", "m", "{}/*.parquet matches no files"),
        ("s3://", "m", "s3://: it names no bucket"),
        ("{}/a.csv --init-model {}/m", "m", "{}/m: No such file or directory"),
        ("{}/a.csv --init-model {}", "m", "{}: Is a directory"),
        ("{}/a.csv --checkpoint {}/m", "{}/m", "--checkpoint and --model must be different files"),
    ],
)
def test_errors_take_one_line(data, output, message, bucket, capsys):
    line = f"train {data} --target y --model {output}".replace("{}", bucket)
    assert refusal(line, capsys) == f"error: {message}".replace("{}", bucket)


def test_an_output_without_the_right_to_write_is_refused_first(bucket, denied, capsys):
    denied.update(["PUT", "POST"])
    printed = refusal(f"train none.csv --target y --model {bucket}/m", capsys)
    assert printed == f"error: cannot write {bucket}/m: Access Denied"


def test_an_object_that_is_replaced_while_it_is_read_is_refused(bucket, store, monkeypatch):
    monkeypatch.setattr(remote, "_BLOCK_BYTES", 100)
    next(blocks := locate(url := f"{bucket}/a.csv").blocks())
    store.pipe_file(url, b"other" * 1000)
    with pytest.raises(OSError, match=url):
        next(blocks)


def test_a_listing_keeps_the_account_of_an_azure_url():
    """Nothing is opened."""
    folder = locate("abfss://lake@account.dfs.core.windows.net/t")
    file = folder._from_listing({"name": "lake/t/a.csv", "size": 3, "type": "file"})
    assert (file, file.is_file(), file.stat().st_size) == (folder / "a.csv", True, 3)


def test_a_name_with_two_colons_is_no_chain_of_urls(bucket, model):
    model.save(url := f"{bucket}/run::1.json")
    assert gg.load(url).fingerprint() == model.fingerprint()


def test_a_public_bucket_is_read_without_credentials(bucket, store, server, monkeypatch):
    store.chmod(url := f"{bucket}/a.csv", "public-read")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.setattr(S3FileSystem, "cachable", False)
    S3FileSystem.clear_instance_cache()
    with pytest.raises(OSError, match="for a public bucket, set FSSPEC_S3_ANON=true"):
        gg.read_dataset(url, "y")
    monkeypatch.setitem(fsspec.config.conf, "s3", {})
    fsspec.config.set_conf_env(fsspec.config.conf, {"FSSPEC_S3_ANON": "true"})  # as on import
    assert len(gg.read_dataset(url, "y").training_data.targets) == len(TABLE)
    assert not server.was_signed


@pytest.fixture
def memory():
    files = fsspec.filesystem("memory")
    files.pipe_file("bucket/t/year=1/a.csv", TABLE.to_csv(index=False).encode())
    yield files
    files.rm("bucket", recursive=True)


@pytest.mark.parametrize("source", ["t", "t/*/*.csv", "t/year=1/a.csv"])
def test_another_store_is_read_and_written(source, memory, model):
    data, saved = f"memory://bucket/{source}", "memory://bucket/m.json"
    outputs = f"--model {saved} --checkpoint memory://bucket/fit.json"
    ignore = "" if source.endswith("a.csv") else "--ignore year"
    assert command(f"train {data} --target y {ignore} {outputs} {FLAGS}") == 0
    assert gg.load(saved).fingerprint() == model.fingerprint()
    assert command(f"predict {saved} {data} --output memory://bucket/p.csv.zst --device cpu") == 0
    written = pa.input_stream(pa.py_buffer(memory.cat_file("bucket/p.csv.zst")), "zstd")
    assert np.array_equal(pyarrow.csv.read_csv(written)["prediction"], model.predict(X))
    names = {Path(name).name for name in memory.find("bucket")}
    assert names == {"a.csv", "fit.json", "m.json", "p.csv.zst"}


def test_a_failure_of_another_store_is_not_taken_for_absence(memory, monkeypatch, capsys):
    def fail(*args, **options):
        raise TimeoutError("no answer")

    with monkeypatch.context() as patch:
        patch.setattr(type(memory), "info", fail)
        with pytest.raises(OSError, match=r"no answer.*memory://bucket/fit\.json"):
            gg.train(PARAMS, gg.Dataset(X, TABLE["y"]), checkpoint="memory://bucket/fit.json")
    monkeypatch.setattr(type(memory), "pipe_file", fail)
    message = refusal("train none.csv --target y --model memory://bucket/m", capsys)
    assert message == "error: cannot write memory://bucket/m: no answer"


@pytest.mark.parametrize(
    ("scheme", "driver", "extra"),
    [("s3", "s3fs", "s3"), ("gs", "gcsfs", "gcs"), ("abfs", "adlfs", "azure")],
)
def test_the_missing_extra_is_named(scheme, driver, extra, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, driver, None)
    assert f"gbdt-gpu[{extra}]; run:" in refusal(f"inspect {scheme}://bucket/m.json", capsys)
