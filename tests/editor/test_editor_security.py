"""The requests and arguments that the editor's server rejects."""

import signal
import socket
import time
from urllib.parse import urlsplit

import pytest
from command_helpers import invoke_command
from editor_driver import Server
from helpers import assert_rejected
from PIL import Image

RENDER_PAYLOAD = {"box": [0, 0, 9, 9], "maxSide": 9}
# Windows' registry can map these suffixes to text/plain, and `mimetypes` reads it.
BROKEN_REGISTRY = """import mimetypes
for suffix in (".js", ".css", ".svg"): mimetypes.add_type("text/plain", suffix)"""


@pytest.fixture(scope="module")
def directory(tmp_path_factory, gray, colour):
    directory = tmp_path_factory.mktemp("security")
    Image.fromarray(gray).save(directory / "photo.png")
    Image.fromarray(colour).save(directory / "private.png")
    (directory / "hints.csv").write_text("x,y,color\n1,2,red\n")
    return directory


@pytest.fixture(scope="module")
def server(directory):
    server = Server(directory / "state", directory / "photo.png", prelude=BROKEN_REGISTRY)
    yield server
    server.kill()


@pytest.fixture(scope="module")
def photo(server):
    return server.open_photo()


def test_server_listens_on_loopback(server):
    assert server.url.startswith("http://127.0.0.1:")


@pytest.mark.parametrize(
    ("path", "headers"),
    [
        ("/", {}),
        ("/wrong/api/state", {}),
        ("api/state", {"Host": "elsewhere.example"}),
        ("api/state", {"Host": "127.0.0.1.elsewhere.example"}),
        ("api/state", {"Origin": "http://elsewhere.example"}),
        ("api/state", {"Origin": "http://127.0.0.1:1"}),
        ("api/state", {"Origin": "null"}),
    ],
)
def test_wrong_token_host_or_origin_is_forbidden(server, path, headers):
    status, _, response_headers = server.send_request(path, **headers)
    assert status == 403
    assert "access-control-allow-origin" not in response_headers


def test_page_has_content_security_policy(server):
    _, _, headers = server.send_request("")
    assert headers["content-security-policy"].startswith("default-src 'self'")


def test_token_differs_between_launches(server, start_server):
    assert start_server().send_request(urlsplit(server.url).path)[0] == 403


@pytest.mark.parametrize(
    ("name", "media_type"),
    [("main.js", "text/javascript"), ("style.css", "text/css"), ("logo.svg", "image/svg+xml")],
)
def test_media_types_ignore_the_system_registry(server, name, media_type):
    assert server.send_request(name)[2].get_content_type() == media_type


@pytest.mark.parametrize("is_absolute", [True, False])
def test_file_links_from_the_page_are_rejected(server, photo, directory, is_absolute):
    link = str(directory / "private.png") if is_absolute else "../../../private.png"
    project = photo["project"] | {"references": [link]}
    for endpoint, payload in (
        ("render", RENDER_PAYLOAD | {"project": project}),
        ("imports?name=project.json", project),
        ("swatch", {"name": link, "box": [0, 0, 9, 9]}),
        ("mask", {"operation": "invert", "mask": link, "rings": []}),
    ):
        status, message, _ = server.send_request(f"{photo['url']}/{endpoint}", payload)
        assert (status, b"may not read" in message) == (400, True)


def test_model_path_is_rejected_as_engine(server, photo, directory):
    project = photo["project"] | {"engine": str(directory / "private.png")}
    _, message, _ = server.send_request(f"{photo['url']}/render", {"project": project})
    assert b"engine must be" in message


def test_only_static_files_and_assets_are_served(server, photo):
    asset_path = f"api/projects/{photo['fingerprint']}/assets/project.json"
    for path in ("../routes.py", "%2e%2e/routes.py", asset_path, "api/projects/%2e%2e/versions"):
        assert server.send_request(path)[0] in (400, 404)


def test_oversized_requests_are_rejected(server, photo):
    upload_path = photo["url"].removesuffix("/0")
    assert server.send_request(upload_path, b"", Content_Length=str(2**40))[0] == 413
    chunks = iter([b" " * 2**20] * 32 + [b"{}"])
    assert server.send_request(f"{photo['url']}/render", chunks)[0] == 413


@pytest.mark.parametrize(
    ("endpoint", "body"),
    [
        ("render", b"["),
        ("render", b"[]"),
        ("render", {}),
        ("render", RENDER_PAYLOAD | {"box": 3}),
        ("render", RENDER_PAYLOAD | {"maxSide": "x"}),
        ("select", {"point": [999, 0], "engine": "kernel"}),
        ("select", {"point": [9, 9], "engine": "kernel", "level": "tiny"}),
        ("mask", {"operation": "xor", "rings": []}),
        ("mask", {"operation": "add", "path": [[1, 1]], "width": 1e300}),
    ],
)
def test_malformed_payload_gives_status_400(server, photo, endpoint, body):
    assert server.send_request(f"{photo['url']}/{endpoint}", body)[0] == 400


def test_termination_during_encoding_exits_cleanly(start_server, photo_path):
    server = start_server(photo_path, engine="semantic")
    status_path, payload = (
        server.open_photo()["url"] + "/status",
        {"engine": "semantic", "references": []},
    )
    generation = server.request_json(status_path, payload)["generation"]
    while (status := server.request_json(status_path, payload))["generation"] == generation:
        assert not status["download"]["error"]
        time.sleep(0.05)
    server.process.terminate()
    assert server.process.wait() == 128 + signal.SIGTERM


def test_command_reports_port_in_use(tmp_path, monkeypatch):
    monkeypatch.setenv("CHROMIST_STATE", str(tmp_path))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert_rejected(
            invoke_command("edit", "--port", listener.getsockname()[1]), "cannot listen"
        )


def test_command_reports_file_that_is_no_image(directory, tmp_path, monkeypatch):
    monkeypatch.setenv("CHROMIST_STATE", str(tmp_path))
    result = invoke_command("edit", directory / "hints.csv", "--port", 0)
    assert_rejected(result, "hints.csv", "not an image")


def test_command_reports_directory_without_images(tmp_path, monkeypatch):
    monkeypatch.setenv("CHROMIST_STATE", str(tmp_path / "state"))
    assert_rejected(invoke_command("edit", tmp_path, "--port", 0), "holds no image")
