"""What each fuzzer starts from: small files that the real libraries write."""

import collections
import io
import subprocess
import zipfile

import safetensors.torch
import torch

from tests.programs.harness.torch_files import repack


def state_dicts():
    matrix = torch.arange(12.0).reshape(3, 4)
    tagged = matrix.clone()
    tagged.note = [1.5, b"", None, 1 << 70]
    yield torch.nn.Linear(2, 2).state_dict()
    yield {"a": matrix, "b": matrix.T, "c": matrix[1:, ::2], "d": matrix[0].expand(2, 4)}
    yield collections.OrderedDict(a=torch.nn.Parameter(matrix.half()), b=torch.tensor(3))
    yield {"a": matrix.to(torch.float8_e4m3fn), "b": matrix.byte().view(torch.float4_e2m1fn_x2).T}
    yield {"a": tagged, "b": torch.zeros(0, 70000)}


def archives():
    for tensors in state_dicts():
        for protocol in (2, 4):
            file = io.BytesIO()
            torch.save(tensors, file, pickle_protocol=protocol)
            yield file.getvalue()
    yield repack(file.getvalue(), zip64=True)


def seeds_of(target, programs):
    if target == "manifest":
        return [subprocess.check_output(programs / "manifest_seed")]
    if target == "zip":
        return list(archives())
    if target == "pickle":
        return [zipfile.ZipFile(io.BytesIO(file)).read("archive/data.pkl") for file in archives()]
    tensors = {"a": torch.ones(2, 3).bfloat16(), "é": torch.tensor(1), "c": torch.zeros(0, 2)}
    return [safetensors.torch.save(tensors, metadata) for metadata in (None, {"format": "pt"})]
