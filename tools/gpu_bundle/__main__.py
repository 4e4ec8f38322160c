"""Builds the programs against pip's PyTorch, and writes build/gpu-bundle.tar.xz."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tools.bench.locations import CACHE, ROOT
from tools.bench.peers import AIRLLM

TORCH = "2.11.0"
# pip's CUDA runtime lacks the headers that its own headers include.
HOST_PACKAGES = [f"torch=={TORCH}", "nvidia-cuda-crt==13.0.*", "transformers==5.17.*", "accelerate"]
HOST = CACHE / "gpu-host"
TOOLCHAIN = ROOT / ".pixi/envs/default"
BUILD = ROOT / "build-bundle"  # As deep as build/, so that ccache finds the same commands.
ARCHIVE = ROOT / "build/gpu-bundle.tar.xz"
LARGEST_ARCHIVE = 60 << 20
PROGRAMS = ["shardd", "shardctl", "infer-client"]


def run(*command: object) -> None:
    subprocess.run([str(word) for word in command], cwd=ROOT, check=True)


def output_of(*command: object) -> str:
    return subprocess.check_output([str(word) for word in command], text=True).strip()


def prepare_host() -> Path:
    """An environment like the GPU host's, outside the checkout. Returns its Python."""
    python = HOST / "bin/python"
    if not python.exists():
        run(sys.executable, "-m", "venv", HOST)
    run(python, "-m", "pip", "install", "--quiet", *HOST_PACKAGES)
    return python


def build(python: Path, into: Path) -> None:
    prefix = output_of(python, "-c", "import torch; print(torch.utils.cmake_prefix_path)")
    cmake = [ROOT / "pixiw", "run", "--environment", "default", "cmake"]
    run(*cmake, "-B", BUILD, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run(*cmake, "--build", BUILD)
    run(*cmake, "--install", BUILD, "--prefix", into, "--strip")


def gather_libraries(bundle: Path) -> None:
    """Takes those of the toolchain's environment. PyTorch and the C library bring the rest."""
    (bundle / "lib").mkdir()
    for program in (bundle / "bin" / name for name in PROGRAMS):
        for name, path in re.findall(r"(\S+) => (\S+) \(", output_of("ldd", program)):
            # Two OpenMP runtimes in one process would each start their own threads.
            if Path(path).resolve().is_relative_to(TOOLCHAIN.resolve()) and "omp" not in name:
                shutil.copyfile(path, bundle / "lib" / name)
        search = ":".join(f"$ORIGIN/../{folder}" for folder in ("lib", "torch/lib", "torch/cuda"))
        run("patchelf", "--force-rpath", "--set-rpath", search, program)
    run(next(TOOLCHAIN.glob("bin/*-strip")), "--strip-unneeded", *(bundle / "lib").iterdir())


def gather_scripts(python: Path, bundle: Path) -> None:
    ignored = shutil.ignore_patterns("__pycache__", "grpc_probe", "CMakeLists.txt")
    for package in ("tools/bench", "tools/gpu_bundle"):
        shutil.copytree(ROOT / package, bundle / package, ignore=ignored)
    (bundle / "tools/gpu_bundle/run").rename(bundle / "run")
    site = ["--quiet", "--no-deps", "--no-compile", "--target", bundle / "site"]
    run(python, "-m", "pip", "install", *site, AIRLLM)
    version = output_of(python, "-c", "import torch; print(torch.__version__)")
    (bundle / "torch-version").write_text(f"{version}\n")


def rehearse(python: Path) -> None:
    """Runs the archive from elsewhere, with nothing of the build's environment."""
    with tempfile.TemporaryDirectory() as folder:
        run("tar", "--extract", "--file", ARCHIVE, "--directory", folder)
        environment = {"PATH": os.defpath, "HOME": folder, "PYTHON": str(python)}
        subprocess.run([f"{folder}/gpu-bundle/run", "--rehearse"], env=environment, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="gpu-bundle", description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help="then run it on the CPU")
    flags = parser.parse_args()
    python = prepare_host()
    with tempfile.TemporaryDirectory() as folder:
        bundle = Path(folder, "gpu-bundle")
        build(python, bundle)
        gather_libraries(bundle)
        gather_scripts(python, bundle)
        run("tar", "--create", "--xz", "--file", ARCHIVE, "--directory", folder, bundle.name)
    size = ARCHIVE.stat().st_size
    print(f"{ARCHIVE}: {size / (1 << 20):.1f} MiB", flush=True)
    if size > LARGEST_ARCHIVE:
        sys.exit(f"gpu-bundle: error: that is over {LARGEST_ARCHIVE >> 20} MiB")
    if flags.rehearse:
        rehearse(python)


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as error:
        sys.exit(f"gpu-bundle: error: {error}")
