"""The benchmark's instruments are true. Nothing here is timed."""

import sys

import pytest
import safetensors.torch
import torch

from tools.bench import contest, random_checkpoint, shapes, soak, table
from tools.bench.measure import Engine, measure
from tools.bench.process import BenchError
from tools.bench.workspace import Workspace

from .harness import reference

SHARES_MEMORY = """
import mmap, os, time
size = 128 << 20
shared = mmap.mmap(-1, size)
child = os.fork()
shared[::4096] = bytes(size // 4096)
time.sleep(1)
if child:
    os.wait()
    print('{"stats": {}}')
"""


def scripted(name, script):
    return Engine(name, [sys.executable, "-c", script])


def reporting(seconds):
    return scripted(f"takes {seconds}", f"""print('{{"stats": {{"seconds": {seconds}}}}}')""")


def entrant(*settings):
    return contest.Entrant(settings, lambda run: run.stats["seconds"])


def test_shapes_have_the_published_parameter_counts():
    assert shapes.SMOLLM2_135M.bytes == 2 * 134_515_008
    assert shapes.QWEN25_05B.bytes == 2 * 494_032_768


@pytest.mark.parametrize("real", [shapes.QWEN25_05B, shapes.LLAMA_70B_SLICE], ids=lambda s: s.name)
def test_a_random_checkpoint_is_a_model_with_no_two_tensors_alike(tmp_path, real):
    shape = real.in_miniature()
    random_checkpoint.write(shape, tmp_path)
    assert reference.logits(tmp_path, [1, 2, 3]).isfinite().all()
    files = map(safetensors.torch.load_file, tmp_path.glob("*.safetensors"))
    contents = [t.view(torch.uint8).numpy().tobytes() for file in files for t in file.values()]
    assert sum(map(len, set(contents))) == shape.bytes


def test_a_checkpoint_has_the_same_weights_in_any_number_of_files_until_it_is_tuned(tmp_path):
    def hashes(folder):
        return {line.split()[0]: line for line in soak.tile_hashes(folder)}

    expected = hashes(random_checkpoint.write(shapes.MINIATURE, tmp_path / "modules"))
    folder = random_checkpoint.write(shapes.MINIATURE, tmp_path / "three", files=3)
    assert hashes(folder) == expected
    random_checkpoint.tune(folder, layers=2)
    changed = {name for name, line in hashes(folder).items() if line != expected[name]}
    assert changed == {name for name in expected if ".layers.0." in name or ".layers.1." in name}


def test_the_probe_notices_a_wrong_tile(programs):
    folder = random_checkpoint.write(shapes.MINIATURE, programs.home / "tiny")
    programs.run("shardctl import", folder)
    hashes = programs.home / "hashes"
    with programs.daemon() as daemon:
        check = ("grpc-probe check", daemon.address(), "tiny", hashes, "--for")
        hashes.write_text("".join(soak.tile_hashes(folder)))
        programs.run(*check, "1s")
        random_checkpoint.tune(folder, layers=1)
        hashes.write_text("".join(soak.tile_hashes(folder)))
        assert "model.layers.0." in programs.error(*check, "1m")


def test_a_page_that_two_processes_share_counts_once():
    peak = measure(scripted("sharer", SHARES_MEMORY), watch_memory=True).peak_memory
    assert 128 * table.MIB < peak < 224 * table.MIB


def test_a_peer_competes_in_the_fastest_setting_that_runs():
    peer = entrant(reporting(9), scripted("broken", "exit(1)"), reporting(3))
    ours, theirs = contest.compete([entrant(reporting(2)), peer], rounds=2)
    row = theirs.row_against(ours, table.at_least(2))
    assert (row.engine, row.seconds, row.ratio) == ("takes 3", [3, 3], 1.5)
    assert "| 1.500x | at least 2x its speed | **no** |" in table.render(
        [table.Result("work", [row])], judge=True
    )


def test_an_engine_that_fails_is_quoted():
    with pytest.raises(BenchError, match="out of luck"):
        measure(scripted("broken", "exit('out of luck')"))


def test_a_workspace_checks_the_disk_and_deletes_only_its_own(tmp_path):
    (tmp_path / "notes").touch()
    with Workspace(tmp_path, keep=False) as workspace:
        with pytest.raises(BenchError, match="free"):
            workspace.check_disk([(shapes.LLAMA_6GB, 10**9)])
        assert workspace.model(shapes.MINIATURE).checkpoint().is_dir()
    assert [path.name for path in tmp_path.iterdir()] == ["notes"]
