import functools
import shutil
from pathlib import Path

import huggingface_hub
import pytest
import transformers

pytest.register_assert_rewrite(f"{__package__}.harness")

from .harness import cases, vocabularies  # noqa: E402
from .harness.checkpoints import Recipe  # noqa: E402
from .harness.cluster import cluster  # noqa: E402
from .harness.hub import hub, published  # noqa: E402, F401
from .harness.programs import Programs  # noqa: E402

transformers.logging.disable_progress_bar()

REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture
def programs(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    yield Programs(home)
    shutil.rmtree(home)


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    """Gives the folder of a recipe's model. Tests share it, and must not change it."""
    folders = {}

    def find(recipe, vocabulary=None):
        key = (repr(recipe), vocabulary)
        if key not in folders:
            folders[key] = recipe.write(tmp_path_factory.mktemp("model"))
            if vocabulary:
                vocabularies.write(vocabulary, folders[key])
        return folders[key]

    yield find
    for folder in folders.values():
        shutil.rmtree(folder)


@pytest.fixture
def editable(tmp_path_factory):
    """Gives a copy of a folder. Its path omits the test's name, which an error could echo."""
    return functools.partial(
        shutil.copytree, dst=tmp_path_factory.mktemp("copy") / "tiny", dirs_exist_ok=True
    )


@pytest.fixture
def tiny(checkpoint, editable):
    """A model with a tokenizer, which the test may change."""
    return editable(checkpoint(Recipe(), "byte-level"))


@pytest.fixture(scope="session")
def streamed_store(checkpoint, tmp_path_factory):
    """A store that holds cases.STREAMED under the name "streamed"."""
    owner = Programs(tmp_path_factory.mktemp("home"))
    owner.run("shardctl import", checkpoint(cases.STREAMED), name="streamed")
    yield owner.store
    shutil.rmtree(owner.home)


@pytest.fixture(scope="session")
def real_model():
    files = ["*config.json", "tokenizer.json", "special_tokens_map.json", "model.safetensors"]
    try:
        return Path(huggingface_hub.snapshot_download(REAL_MODEL, allow_patterns=files))
    except huggingface_hub.errors.LocalEntryNotFoundError as error:
        pytest.skip(f"the Hub cannot be reached for {REAL_MODEL}: {error}")


@pytest.fixture
def start_node(programs, streamed_store):
    """Starts daemons on a store of the test's own, which holds "streamed"."""
    shutil.copytree(streamed_store, programs.store)
    with cluster(programs) as start:
        yield start


@pytest.fixture(scope="session")
def expected(streamed_store):
    """Gives the tokens of some work on "streamed", from a private daemon."""
    programs = Programs(streamed_store.parent)
    known = {}

    def find(work):
        if repr(work) not in known:
            known[repr(work)] = programs.generate("streamed", **work)["tokens"]
        return known[repr(work)]

    return find
