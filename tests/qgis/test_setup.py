import hashlib
import io
import os
import ssl
import subprocess
import tarfile
import zipfile
from pathlib import Path

import pytest
from qgis.core import QgsApplication, QgsNetworkAccessManager, QgsProcessingException, QgsSettings
from qgis.PyQt.QtNetwork import QSslCertificate
from running import Feedback, read, run, serving

ENGINE = Path(os.environ["LANDGRAPH_PYTHON"])


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    """Small real wheels. They stand in for the gigabyte of libraries by pointing at the checkout's copies."""
    from landgraph.plugin.install.environment import requirements
    from landgraph.plugin.processes import environment

    folder = tmp_path_factory.mktemp("wheels")
    ask = [
        ENGINE,
        "-c",
        "import sysconfig; print(sysconfig.get_path('purelib'), sysconfig.get_config_var('py_version_nodot'))",
    ]
    libraries, version = subprocess.check_output(ask, text=True, env=environment()).rsplit(None, 1)
    for name in (each.partition(">")[0].replace("-", "_") for each in requirements()):
        with zipfile.ZipFile(folder / f"{name}-9999-cp{version}-none-any.whl", "w") as wheel:
            wheel.writestr(f"{name}.pth", libraries)
            wheel.writestr(f"{name}-9999.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 9999\n")
            wheel.writestr(f"{name}-9999.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            wheel.writestr(f"{name}-9999.dist-info/RECORD", "")
    with zipfile.ZipFile(folder / "uv-1-py3-none-any.whl", "w") as wheel:
        wheel.write(ENGINE.with_name("uv"), "uv-1.data/scripts/uv")
    return folder


def test_set_up_then_fail_then_update(wheels, scene, monkeypatch):
    from landgraph.plugin.install import environment

    monkeypatch.setenv("LANDGRAPH_PYTHON", "")
    monkeypatch.setenv("PATH", f"{ENGINE.resolve().parent}{os.pathsep}{os.environ['PATH']}")
    feedback = Feedback()
    first = run("setup", feedback, WHEELS=str(wheels), GPU=False)
    assert "CPU" in first["DEVICE"] and "The engine works" in "".join(feedback.lines)

    cancelled = Feedback()
    cancelled.progressChanged.connect(cancelled.cancel)
    assert run("setup", cancelled, WHEELS=str(wheels)) == {}
    next(wheels.glob("rasterio-*")).write_bytes(b"a download cut short")
    with pytest.raises(QgsProcessingException, match="nothing was changed"):
        run("setup", WHEELS=str(wheels))
    assert (
        environment.engine_python() == first["OUTPUT"] and len(list(environment.environments_folder().iterdir())) == 1
    )
    assert read(run("roads", INPUT=scene)["OUTPUT"]).any()

    monkeypatch.setattr(environment, "requirements", lambda: ["torch>=3"])
    assert "needs its engine updated" in environment.problem()
    (environment.environments_folder().parent / "engine.json").unlink()


def test_too_little_space_and_an_intel_mac_are_refused(monkeypatch):
    from landgraph.plugin.install import installer, uv

    monkeypatch.setattr(installer, "CPU_GIGABYTES", 1e9)
    with pytest.raises(QgsProcessingException, match="GB is free"):
        run("setup", GPU=False)
    monkeypatch.setattr(uv.platform, "system", lambda: "Darwin")
    monkeypatch.setattr(uv.platform, "machine", lambda: "x86_64")
    with pytest.raises(QgsProcessingException, match="Apple silicon"):
        run("setup")


@pytest.fixture
def use_proxy():
    def use(host):
        name, _, port = host.partition(":")
        values = {
            "proxyEnabled": bool(host),
            "proxyHost": name,
            "proxyPort": port,
            "proxyType": "HttpProxy",
            "proxyUser": "me",
            "proxyPassword": "p@ss",
        }
        for key, value in values.items():
            QgsSettings().setValue(f"proxy/{key}", value)
        QgsNetworkAccessManager.instance().setupDefaultProxyAndCache()

    yield use
    use("")


def test_uv_is_downloaded_through_the_proxy_and_verified(use_proxy, monkeypatch):
    from landgraph.plugin import processes
    from landgraph.plugin.install import uv

    archive, requests = io.BytesIO(), []
    with tarfile.open(fileobj=archive, mode="w:gz") as tarred:
        member = tarfile.TarInfo("uv-somewhere/uv")
        member.size = 7
        tarred.addfile(member, io.BytesIO(b"program"))
    monkeypatch.setenv("PATH", "")
    with (
        serving(lambda path: None) as origin,
        serving(lambda path: requests.append(path) or archive.getvalue()) as proxy,
    ):
        use_proxy(proxy)
        assert processes.environment()["HTTPS_PROXY"] == f"http://me:p%40ss@{proxy}"
        monkeypatch.setattr(uv, "RELEASES", f"http://{origin}")
        with pytest.raises(QgsProcessingException, match="checksum"):
            uv.locate(None, Feedback())
        monkeypatch.setitem(
            uv.ARCHIVES, uv.this_machine(), f"uv.tar.gz sha256:{hashlib.sha256(archive.getvalue()).hexdigest()}"
        )
        assert Path(uv.locate(None, Feedback())).read_bytes() == b"program"
    assert requests[-1] == f"http://{origin}/{uv.VERSION}/uv.tar.gz"


def test_the_engine_gets_qgiss_certificates_and_none_of_its_libraries(monkeypatch):
    from landgraph.plugin import processes

    own = ("PYTHONHOME", "PYTHONPATH", "PROJ_DATA", "PROJ_LIB", "GDAL_DATA", "GDAL_DRIVER_PATH", "LD_LIBRARY_PATH")
    for name in own:
        monkeypatch.setenv(name, "/qgis")
    assert not processes.environment().keys() & set(own)
    assert b"BEGIN CERTIFICATE" in Path(processes.certificate_variables()["SSL_CERT_FILE"]).read_bytes()


def test_the_report_names_the_device_and_versions():
    from landgraph.plugin.settings_dialog import report

    text = report()
    assert "The engine works, on" in text and "torch 2." in text and "QGIS 3." in text


def test_the_engine_downloads_through_the_proxy_and_trusts_what_qgis_does(use_proxy, tmp_path, monkeypatch):
    from landgraph.plugin import client

    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=office -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    monkeypatch.setenv("HF_HOME", str(tmp_path))
    asked, authorities, added = [], QgsApplication.authManager(), QSslCertificate(certificate.read_bytes())

    def refusal(command, **request):
        asked.clear()
        with pytest.raises(QgsProcessingException) as ending:
            client.run(command, request, Feedback())
        return str(ending.value)

    def trust(change):
        change(added)
        authorities.rebuildCaCertsCache()
        authorities.rebuildTrustedCaCertsCache()

    with serving(asked.append, tls) as host, serving(asked.append) as plain:
        monkeypatch.setenv("HF_ENDPOINT", f"https://{host}")
        client.shut_down()
        remote = {"roads": f"https://{host}/roads.tif", "out": str(tmp_path / "roads.gpkg")}
        assert "CERTIFICATE" in refusal("download") and not asked
        assert refusal("network", **remote) and not asked
        trust(authorities.storeCertAuthority)
        try:
            assert "404" in refusal("download") and asked[0].startswith("/facebook/dinov2-small/resolve/")
            assert refusal("network", **remote) and "/roads.tif" in asked
        finally:
            trust(authorities.removeCertAuthority)
        monkeypatch.setenv("HF_ENDPOINT", f"http://{host}")
        use_proxy(plain)
        assert "404" in refusal("download") and asked[0].startswith(f"http://{host}/facebook/")
    client.shut_down()
