"""The GPU's path. The emulated device runs all of it but the calls to CUDA."""

import re

import pytest
import safetensors.torch
import torch

from .harness import cases, reference
from .harness.cases import STREAMED
from .harness.checkpoints import Recipe

MIB = 1 << 20
CASES = cases.FAMILIES | cases.WINDOWS
SOME = [case for case in CASES if "odd" in case] + list(cases.WINDOWS)


@pytest.fixture(params=["emulated", "cuda"])
def device(request, programs, checkpoint):
    if request.param == "cuda":
        del programs.environment["CUDA_VISIBLE_DEVICES"]
        trial = programs.attempt("infer-client plan", checkpoint(Recipe()), device="cuda")
        if "there is no device cuda" in trial.stderr:
            pytest.skip("there is no GPU, or this build has no CUDA")
    return request.param


@pytest.fixture
def folder(checkpoint):
    return checkpoint(STREAMED)


def spread(actual, exact):
    return (actual - exact).square().mean().sqrt().item()


@pytest.mark.parametrize("case", SOME)
def test_in_fp32_it_matches_transformers(programs, checkpoint, device, case):
    folder, prompt = checkpoint(CASES[case]), CASES[case].prompt(600)
    actual = programs.logits(folder, tokens=prompt, device=device, fp32=True)
    assert reference.relative_error(actual, reference.logits(folder, prompt)) < reference.TOLERANCE
    work = {"tokens": prompt, "max_tokens": 30, "ignore_eos": True, "device": device, "fp32": True}
    assert programs.generate(folder, **work)["tokens"] == reference.greedy(folder, prompt, 30)


@pytest.mark.parametrize("case", ["llama", "llama-fp16-tied", "qwen2", "qwen3", "mistral-window"])
def test_in_16_bits_it_is_about_as_close_as_transformers(programs, checkpoint, device, case):
    recipe = CASES[case]
    folder, prompt = checkpoint(recipe), recipe.prompt(600)
    exact = reference.logits(folder, prompt)
    theirs = spread(reference.logits(folder, prompt, recipe.dtype), exact)
    assert 0 < spread(programs.logits(folder, tokens=prompt, device=device), exact) < 1.5 * theirs


def test_logits_are_the_same_at_every_budget_by_every_route(programs, streamed_store, device):
    work = {"tokens": STREAMED.prompt(260), "device": device}
    with programs.daemon(streamed_store) as daemon:
        local, remote = daemon.address(), daemon.address("grpc")
        plan = programs.plan(
            "streamed", prompt_tokens=260, max_tokens=0, device=device, daemon=local
        )
        least, weights = plan["least_memory"], plan["weight_bytes"]
        expected = programs.logits("streamed", daemon=local, **work)
        for flags in (
            {"daemon": local, "memory": least},
            {"daemon": local, "memory": least + weights // 2, "uploads": "bounce"},
            {"daemon": remote, "memory": least + weights // 2},
        ):
            assert torch.equal(programs.logits("streamed", **work, **flags), expected), flags


def test_the_host_keeps_what_the_device_cannot(programs, folder, device):
    plan = programs.plan(folder, prompt_tokens=2, max_tokens=4, device=device)
    work = {"tokens": [1, 2], "feed": [5] * 4, "device": device, "memory": plan["least_memory"]}
    roomy = programs.generate(folder, **work)["stats"]
    assert roomy["bytes_uploaded"] == 4 * plan["weight_bytes"]
    assert roomy["bytes_streamed"] == pytest.approx(plan["weight_bytes"], abs=MIB)

    message = programs.error("infer-client generate", folder, host_memory="1MiB", **work)
    least = re.search(r"--host-memory of at least (\d+MiB)", message)[1]
    tight = programs.generate(folder, host_memory=least, **work)["stats"]
    assert tight["bytes_streamed"] > 3.5 * plan["weight_bytes"]


def test_clients_of_one_daemon_share_its_copy(programs, streamed_store, device):
    with programs.daemon(streamed_store) as daemon:
        place = {"device": device, "daemon": daemon.address()}
        plan = programs.plan("streamed", prompt_tokens=2, max_tokens=4, **place)
        work = {"tokens": [1, 2], "feed": [5] * 4, "memory": plan["least_memory"]} | place
        command = ("infer-client generate", "streamed")
        with programs.start(*command, **work) as one, programs.start(*command, **work) as other:
            assert (one.wait(), other.wait()) == (0, 0)
        status = programs.json("shardctl status", daemon=daemon.address())
    assert status["bytes_served"] > 8 * plan["weight_bytes"]
    assert status["bytes_read"] < 1.05 * plan["weight_bytes"]


@pytest.mark.parametrize("matrix", ["self_attn.k_proj", "self_attn.v_proj", "mlp.gate_proj"])
def test_an_fp16_overflow_is_an_error_that_fp32_cures(
    programs, checkpoint, editable, device, matrix
):
    folder = editable(checkpoint(Recipe(dtype=torch.float16)))
    file = folder / "model.safetensors"
    tensors = safetensors.torch.load(file.read_bytes())
    tensors[f"model.layers.1.{matrix}.weight"][3] = 60_000
    safetensors.torch.save_file(tensors, file)
    work = {"tokens": Recipe().prompt(20), "max_tokens": 1, "device": device}
    assert "--fp32" in programs.error("infer-client generate", folder, **work)
    assert len(programs.generate(folder, fp32=True, **work)["tokens"]) == 1


def test_the_profile_counts_uploads(programs, folder, device):
    work = {"tokens": [1, 2], "max_tokens": 2, "device": device, "profile": True}
    assert "uploads" in programs.run("infer-client generate", folder, **work).stderr


def test_a_gpu_that_is_not_there_is_named(programs, tiny):
    assert "cuda:99" in programs.error("infer-client generate", tiny, "hi", device="cuda:99")
