"""The budget and the transport change what is read, and never what is computed."""

import re

import pytest
import torch

from .harness.cases import STREAMED

MIB = 1 << 20
CONFIG = STREAMED.full_config
ROW_BYTES = 2 * CONFIG["hidden_size"]


@pytest.fixture
def folder(checkpoint):
    return checkpoint(STREAMED)


@pytest.fixture
def pass_bytes(programs, streamed_store):
    """The weights that a pass reads whole: all but the embedding, of which it needs only rows."""
    total = programs.json("shardctl show", "streamed", store=streamed_store)["bytes"]
    return total - CONFIG["vocab_size"] * ROW_BYTES


def budgets(programs, folder, **work):
    plan = programs.plan(folder, **work)
    least, weights = plan["least_memory"], plan["weight_bytes"]
    assert least < weights / 2
    return {"least": least, "half": least + weights // 2, "all": least + 2 * weights}


@pytest.mark.parametrize("length", [3, 100])
def test_logits_are_bit_identical_at_every_budget_over_every_transport(
    programs, folder, streamed_store, length
):
    prompt = STREAMED.prompt(length)
    expected = programs.logits(folder, tokens=prompt).view(torch.int32)
    with programs.daemon(streamed_store) as daemon:
        for name, memory in budgets(programs, folder, prompt_tokens=length, max_tokens=0).items():
            for transport in ("shared-memory", "grpc"):
                address = daemon.address(transport)
                actual = programs.logits("streamed", tokens=prompt, memory=memory, daemon=address)
                assert torch.equal(actual.view(torch.int32), expected), (name, transport)


def test_more_memory_streams_less_and_draws_the_same_tokens(programs, folder, pass_bytes):
    work = {"tokens": STREAMED.prompt(8), "max_tokens": 10, "ignore_eos": True}
    results = [
        programs.generate(folder, memory=memory, temperature=1, seed=1, **work)
        for memory in budgets(programs, folder, prompt_tokens=8, max_tokens=10).values()
    ]
    assert len({tuple(result["tokens"]) for result in results}) == 1
    least, half, everything = (result["stats"]["bytes_streamed"] for result in results)
    assert least > half > everything
    assert everything == pytest.approx(pass_bytes, abs=18 * ROW_BYTES)


def test_a_long_streamed_prompt_reads_each_byte_once(programs, streamed_store, pass_bytes):
    prompt = STREAMED.prompt(2048)
    with programs.daemon(streamed_store) as daemon:
        work = {"max_tokens": 1, "daemon": daemon.address()}
        least = programs.plan("streamed", prompt_tokens=len(prompt), **work)["least_memory"]
        work["memory"] = least + pass_bytes // 2
        plan = programs.plan("streamed", prompt_tokens=len(prompt), **work)
        stats = programs.generate("streamed", tokens=prompt, **work)["stats"]
        served = programs.json("shardctl status", daemon=daemon.address())["bytes_served"]
    assert plan["resident_bytes"] < pass_bytes
    assert plan["prompt_passes"] == stats["passes"] == 1
    assert pass_bytes <= stats["bytes_streamed"] <= pass_bytes + len(prompt) * ROW_BYTES
    assert served == stats["bytes_streamed"]


def test_a_plan_fits_its_budget_and_uses_it(programs, folder, pass_bytes):
    parts = ("resident_bytes", "kv_cache_bytes", "activation_bytes", "ring_bytes")
    resident = []
    for memory in budgets(programs, folder).values():
        plan = programs.plan(folder, memory=memory)
        assert (plan["device"], plan["memory"]) == ("cpu", memory)
        assert sum(plan[part] for part in parts) <= memory
        assert plan["seconds_per_token"] > 0
        missed = pass_bytes - plan["resident_bytes"]
        assert plan["bytes_per_token"] == pytest.approx(missed, abs=MIB)
        resident.append(plan["resident_bytes"])
    assert resident[0] < resident[1] < pass_bytes - MIB < resident[2]


def test_a_plan_foretells_the_bytes_of_each_token(programs, folder):
    memory = budgets(programs, folder, prompt_tokens=4, max_tokens=9)["half"]
    plan = programs.plan(folder, prompt_tokens=4, max_tokens=9, memory=memory)
    stats = programs.generate(folder, tokens=STREAMED.prompt(4), feed=[5] * 9, memory=memory)[
        "stats"
    ]
    assert stats["passes"] == plan["prompt_passes"] + 8
    foretold = plan["resident_bytes"] + stats["passes"] * plan["bytes_per_token"]
    assert stats["bytes_streamed"] == pytest.approx(foretold, rel=0.01)


def test_a_plan_reads_no_weights(programs, streamed_store):
    with programs.daemon(streamed_store) as daemon:
        assert programs.run("infer-client plan", "streamed", daemon=daemon.address()).stdout
        assert programs.json("shardctl status", daemon=daemon.address())["bytes_read"] == 0


def test_too_little_memory_is_refused_with_a_size_that_works(programs, folder):
    least = programs.plan(folder, prompt_tokens=8, max_tokens=2)["least_memory"]
    work = {"tokens": STREAMED.prompt(8), "max_tokens": 2, "ignore_eos": True}
    message = programs.error("infer-client generate", folder, memory=least - 1, **work)
    assert "--memory" in message
    advice = re.search(r"at least (\d+MiB)", message)[1]
    assert len(programs.generate(folder, memory=advice, **work)["tokens"]) == 2
