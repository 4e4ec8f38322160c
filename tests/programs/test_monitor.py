"""`--http` serves metrics, a health check and a status page, and nothing that it should not."""

import contextlib
import json
import socket

import pytest
import safetensors.torch
import torch
from prometheus_client.parser import text_string_to_metric_families
from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By

from .harness.browser import chromium
from .harness.cluster import free_port
from .harness.monitor import fetch, monitored
from .harness.programs import PATIENCE_SECONDS, wait_until

MIB = 1 << 20
MARKUP = "<img src=x onerror=\"document.title='ran'\"><b>bold"


def import_model(programs, name, tensors):
    """Gives each tensor 256 bytes of its own, and returns the model's size."""
    folder = programs.home / name
    folder.mkdir()
    (folder / "config.json").write_text("{}")
    weights = {tensor: torch.full([64], float(index)) for index, tensor in enumerate(tensors)}
    safetensors.torch.save_file(weights, folder / "model.safetensors")
    programs.run("shardctl import", folder, store=programs.store)
    return 256 * len(tensors)


def mixture(layers, experts):
    dense = [f"model.layers.{layer}.attention.weight" for layer in range(layers)]
    routed = [
        f"model.layers.{layer}.mlp.experts.{expert}.weight"
        for layer in range(layers)
        for expert in experts
    ]
    return [*dense, *routed, "lm_head.weight"]


@pytest.fixture
def daemon(programs):
    with monitored(programs) as running:
        yield running


def connect(daemon):
    return socket.create_connection(("127.0.0.1", daemon.http_port), PATIENCE_SECONDS)


def metrics(daemon):
    """Each value, by its name and the values of its labels."""
    values = {}
    for family in text_string_to_metric_families(fetch(daemon, "/metrics").text):
        assert family.type in ("counter", "gauge")
        assert family.documentation
        for sample in family.samples:
            key = (sample.name, *sample.labels.values())
            assert key not in values
            values[key] = sample.value
    return values


def test_metrics_follow_a_model_into_each_tier(programs, daemon):
    size = import_model(programs, "moe", mixture(2, range(4)))
    before = metrics(daemon)
    assert before["shardd_tier_capacity_bytes", "disk"] == 256 * MIB
    assert before["shardd_tier_used_bytes", "disk"] == 0

    programs.run("shardctl warm", "moe", tier="disk", pin="1h")
    wait_until(lambda: metrics(daemon).get(("shardd_model_pins", "moe")) == 1)
    after = metrics(daemon)
    assert after["shardd_model_size_bytes", "moe"] == size
    assert after["shardd_model_warm_bytes", "moe"] == size
    assert after["shardd_model_tier_bytes", "moe", "disk"] == size
    assert after["shardd_source_bytes_total", "origin"] == size

    programs.run("shardctl warm", "moe", tier="ram")
    wait_until(lambda: metrics(daemon)["shardd_model_tier_bytes", "moe", "ram"] == size)
    assert metrics(daemon)["shardd_source_bytes_total", "origin"] == size


def test_metrics_show_a_dead_peer_and_a_failed_job(programs):
    import_model(programs, "moe", mixture(2, range(4)))
    dead = f"127.0.0.1:{free_port()}"
    with monitored(programs, peer=dead) as daemon:
        programs.run("shardctl warm", "moe")
        assert metrics(daemon)["shardd_peer_up", dead] == 0
        import_model(programs, "lost", mixture(3, range(4)))
        for file in programs.store.glob("objects/*/*"):
            if b'"model.layers.2.attention.weight":' in file.read_bytes():
                file.unlink()
        assert "did not warm" in programs.error("shardctl warm", "lost")
        wait_until(lambda: metrics(daemon)["shardd_jobs_failed_total",] == 1)


def test_status_json_has_the_figures_of_shardctl(programs, daemon):
    served = json.loads(fetch(daemon, "/status.json").text)
    printed = programs.json("shardctl status")
    for key in ("version", "store", "ram_capacity", "disk_capacity", "clients"):
        assert served[key] == printed[key]


def test_the_map_gives_each_expert_one_letter_under_its_own_number(programs, daemon):
    import_model(programs, "moe", mixture(11, [*range(12), 4_000_000_000]))
    programs.run("shardctl warm", "moe", tier="ram")
    (model,) = json.loads(fetch(daemon, "/models.json").text)["models"]
    (stack,) = model["stacks"]
    assert [shard["name"] for shard in model["shards"]] == ["lm_head"]
    assert [layer["name"] for layer in stack["layers"]] == [f"model.layers.{i}" for i in range(11)]
    assert stack["layers"][10]["ram_bytes"] == 256
    assert stack["layers"][10]["experts"] == [
        {"name": "model.layers.10.mlp.experts", "first": 0, "tiers": 12 * "r"},
        {"name": "model.layers.10.mlp.experts", "first": 4_000_000_000, "tiers": "r"},
    ]


def test_only_reads_of_known_paths_are_answered(daemon):
    assert fetch(daemon, "/healthz").text == "ok\n"
    head = fetch(daemon, "/", "HEAD")
    assert (head.status, head.text) == (200, "")
    assert "default-src 'none'" in head.headers["Content-Security-Policy"]
    assert fetch(daemon, "/../store.json").status == 404
    for method in ("POST", "PUT", "DELETE", "OPTIONS"):
        assert fetch(daemon, "/metrics", method).status == 405


def test_on_loopback_a_foreign_host_name_is_refused(daemon):
    for host in ("localhost:8080", "127.0.0.1", "[::1]:80"):
        assert fetch(daemon, "/status.json", Host=host).status == 200
    for host in ("example.org", "localhost.example.org", "127.0.0.1.example.org:80", ""):
        assert fetch(daemon, "/status.json", Host=host).status == 403


def test_an_oversized_request_is_refused_and_the_next_is_served(daemon):
    assert fetch(daemon, "/" + 9000 * "a").status == 414
    with contextlib.suppress(ConnectionResetError):
        assert fetch(daemon, "/healthz", Padding=9000 * "a").status == 400
    assert fetch(daemon, "/healthz").status == 200


def test_a_client_that_trickles_is_cut_off_and_delays_no_one(daemon):
    def is_cut_off():
        try:
            slow.send(b"a")
        except OSError:
            return True
        return False

    with connect(daemon) as slow:
        assert fetch(daemon, "/healthz").status == 200
        assert not is_cut_off()
        # Too few bytes arrive in this wait to pass the limit on a line's length.
        wait_until(is_cut_off)


def test_a_second_daemon_on_the_port_is_refused(programs, daemon):
    for host in ("127.0.0.1", "localhost"):
        address = f"{host}:{daemon.http_port}"
        message = programs.error("shardd", store=programs.store, state_dir="other", http=address)
        assert f"{address}: Address already in use" in message


@pytest.mark.parametrize(
    ("address", "advice"),
    [
        ("0.0.0.0:0", "--public-http"),
        ("[::]:0", "--public-http"),
        ("7451", "HOST:PORT"),
        (":7451", "HOST:PORT"),
        ("127.0.0.1:65536", "HOST:PORT"),
    ],
)
def test_an_unsafe_or_malformed_address_is_refused(programs, address, advice):
    assert advice in programs.error("shardd", store=programs.store, http=address, status=2)


@pytest.mark.parametrize("abstract", [False, True])
def test_the_service_manager_hears_of_readiness_and_of_the_end(programs, abstract):
    path = str(programs.home / "notify")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("\0" + path if abstract else path)
        manager.settimeout(PATIENCE_SECONDS)
        programs.environment["NOTIFY_SOCKET"] = "@" + path if abstract else path
        programs.run("shardctl list")  # Its private daemon is not the service.
        with programs.start("shardd", store=programs.store, socket="s") as process:
            assert manager.recv(100) == b"READY=1"
            programs.run("shardctl status", daemon="unix:s", wait=0)
            process.terminate()
            assert manager.recv(100) == b"STOPPING=1"


@pytest.fixture(scope="module")
def shared_browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def browser(shared_browser):
    yield shared_browser
    shared_browser.get("about:blank")
    shared_browser.get_log("browser")


def text_of(browser, selector):
    script = "return document.querySelector(arguments[0])?.innerText ?? ''"
    return browser.execute_script(script, selector)


def tiers_on_the_map(browser):
    """The tiers whose colour covers some of the first map."""
    script = """
        const canvas = document.querySelector("#models canvas");
        if (!canvas) return [];
        const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
        const seen = new Set();
        for (let i = 0; i < data.length; i += 4) {
            seen.add(`rgb(${data.slice(i, i + 3).join(", ")})`);
        }
        return [...document.querySelectorAll(".legend i")]
            .filter((key) => seen.has(getComputedStyle(key).backgroundColor))
            .map((key) => key.className);
    """
    return browser.execute_script(script)


def test_the_page_follows_a_model_from_tier_to_tier(programs, daemon, browser):
    import_model(programs, "moe", mixture(3, range(8)))
    browser.get(f"http://127.0.0.1:{daemon.http_port}/")
    wait_until(lambda: "No model" in text_of(browser, "#models"))
    wait_until(lambda: "0 B of 256 MiB" in text_of(browser, "#disk"))

    programs.run("shardctl warm", "moe", tier="disk")
    wait_until(lambda: tiers_on_the_map(browser) == ["disk"])
    assert "100% of 7.0 KiB warm" in text_of(browser, "#models")
    wait_until(lambda: "7.0 KiB in all" in text_of(browser, "#from-origin"))
    assert "peak 0 B/s" not in text_of(browser, "#from-origin")

    programs.run("shardctl warm", "moe", tier="ram")
    wait_until(lambda: "100% in RAM" in text_of(browser, "#models"))
    assert tiers_on_the_map(browser) == ["ram"]
    # This point lies in the second column, and in the third row of its experts.
    canvas = browser.find_element(By.CSS_SELECTOR, "#models canvas")
    x, y = 100 - canvas.size["width"] // 2, 62 - canvas.size["height"] // 2
    ActionChains(browser).move_to_element_with_offset(canvas, x, y).perform()
    assert text_of(browser, "#tip") == "model.layers.1.mlp.experts.2\nin RAM"

    colour = "return getComputedStyle(document.body).backgroundColor"
    light = browser.execute_script(colour)
    dark = {"features": [{"name": "prefers-color-scheme", "value": "dark"}]}
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", dark)
    assert browser.execute_script(colour) != light
    wait_until(lambda: tiers_on_the_map(browser) == ["ram"])
    # A script's error, a missing file and a breach of the content policy would all be logged.
    assert [entry for entry in browser.get_log("browser") if entry["level"] == "SEVERE"] == []


def test_markup_in_names_stays_text(programs, browser):
    programs.store = programs.home / "<i>store"
    import_model(programs, "odd", [f"{MARKUP}.0.weight", "<b>head.weight"])
    with monitored(programs) as daemon:
        programs.run("shardctl warm", "odd")
        browser.get(f"http://localhost:{daemon.http_port}/")
        wait_until(lambda: MARKUP in text_of(browser, "#models"))
        wait_until(lambda: text_of(browser, "#origin") == str(programs.store))
        assert "<b>head" in text_of(browser, "#models")
        assert browser.find_elements(By.CSS_SELECTOR, "main img, main b, header i") == []
        assert browser.title.startswith("shardd")


def test_the_page_says_when_the_daemon_is_gone(programs, browser):
    with monitored(programs) as daemon:
        browser.get(f"http://127.0.0.1:{daemon.http_port}/")
        wait_until(lambda: text_of(browser, "#state") == "serving")
    wait_until(lambda: text_of(browser, "#state") == "the daemon does not answer")
