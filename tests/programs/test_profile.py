"""A run can say where its time went."""

import json

WORK = {"tokens": [1, 7, 9], "max_tokens": 5, "ignore_eos": True}


def test_stats_count_the_work(programs, tiny):
    stats = programs.generate(tiny, **WORK)["stats"]
    assert (stats["prompt_tokens"], stats["passes"]) == (3, 5)
    assert all(stats[f"{phase}_seconds"] > 0 for phase in ("load", "prefill", "decode"))


def test_a_profile_names_the_bottleneck_and_leaves_the_output_alone(programs, tiny):
    profiled = programs.run("infer-client generate", tiny, profile=True, **WORK)
    assert profiled.stdout == programs.run("infer-client generate", tiny, **WORK).stdout
    assert profiled.stderr.splitlines()[-1].partition("bottleneck: ")[2]


def test_a_trace_is_a_timeline_in_chrome_format(programs, tiny):
    file = programs.home / "trace.json"
    programs.generate(tiny, trace=file, **WORK)
    events = json.loads(file.read_text())["traceEvents"]
    spans = [event for event in events if event["ph"] == "X"]
    assert len(spans) >= WORK["max_tokens"]
    for span in spans:
        assert span.keys() >= {"name", "pid", "tid"}
        assert min(span["ts"], span["dur"]) >= 0
