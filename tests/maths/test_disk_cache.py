"""Compiled programs outlive the process, and a bad cache costs only time."""

import os
import threading
import warnings

import jax
import pytest
from jax.experimental.compilation_cache.compilation_cache import reset_cache

from hybrid_jax.maths import disk_cache
from hybrid_jax.maths.disk_cache import keeping_programs
from tests.runner.jobs import finish, python

pytestmark = pytest.mark.filterwarnings("error")

RUN = """
import jax, hybrid_jax as hj
events, before = [], dict(jax.config.values)
jax.monitoring.register_event_listener(lambda event, **_: events.append(event.split("/")[-1]))
hj.run(hj.LinearBandit([[[1.0], [0.5]]], [1.0]), hj.LinUCB(beta=1), n_offline=5, n_online=5)
assert all(jax.config.values[name] == value for name, value in before.items())
assert (events.count("cache_hits"), events.count("cache_misses")) == {}, events
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """JAX as a user who has set nothing has it."""
    monkeypatch.setenv("HYBRID_JAX_CACHE", str(tmp_path))
    fresh = {
        "jax_compilation_cache_dir": None,
        "jax_compilation_cache_max_size": -1,
        "jax_enable_compilation_cache": True,
        "jax_persistent_cache_min_compile_time_secs": 1.0,
    }
    before = {name: getattr(jax.config, name) for name in fresh}
    for settings in (fresh, before):
        for name, value in settings.items():
            jax.config.update(name, value)
        reset_cache()
        if settings is fresh:
            yield tmp_path / "compiled"


def compile_afresh(step=1):
    def add(number):
        return number + step

    assert jax.jit(add)(1) == 1 + step


def kept_compile(step=1):
    with keeping_programs():
        compile_afresh(step)


@pytest.mark.slow
def test_a_second_process_compiles_nothing(tmp_path):
    unset = dict.fromkeys(name for name in os.environ if name.startswith("JAX_"))
    for hits_and_misses in [(0, 3), (3, 0)]:
        program = RUN.format(hits_and_misses)
        with python("-c", program, HYBRID_JAX_CACHE=tmp_path, **unset) as process:
            assert finish(process) == (0, "")


def test_only_the_packages_own_programs_are_kept(folder):
    compile_afresh(1)
    kept_compile(2)
    compile_afresh(3)
    assert len(list(folder.iterdir())) == 1
    assert jax.config.jax_compilation_cache_dir is None
    assert jax.config.jax_persistent_cache_min_compile_time_secs == 1


@pytest.mark.parametrize("damage", [lambda whole: whole[:50], lambda whole: b"", bytes.swapcase])
def test_a_damaged_entry_is_replaced_without_a_word(folder, damage):
    kept_compile()
    (entry,) = folder.iterdir()
    entry.write_bytes(damaged := damage(entry.read_bytes()))
    kept_compile()
    assert entry.read_bytes() != damaged


def test_a_folder_that_cannot_be_written_is_no_error(folder):
    folder.write_text("in the way")
    kept_compile()
    assert folder.read_text() == "in the way"


def test_other_warnings_get_through(folder):
    with pytest.warns(UserWarning, match="mine"), keeping_programs():
        warnings.warn("mine", stacklevel=1)


def test_a_users_folder_wins_even_if_chosen_later(folder, tmp_path):
    kept_compile(1)
    jax.config.update("jax_compilation_cache_dir", str(tmp_path / "chosen"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    kept_compile(2)
    assert [len(list(each.glob("jit_add-*"))) for each in (folder, tmp_path / "chosen")] == [1, 1]


def test_it_can_be_turned_off(folder):
    jax.config.update("jax_enable_compilation_cache", False)
    kept_compile()
    assert not folder.exists()


def test_past_its_size_the_entries_read_longest_ago_go(folder, monkeypatch):
    folder.mkdir()
    for age in range(1, 4):
        (entry := folder / f"{age}-cache").write_bytes(bytes(100_000))
        os.utime(entry, (1000 - age, 0))
    monkeypatch.setattr(disk_cache, "MAX_BYTES", 250_000)
    kept_compile()
    assert sorted(entry.name.split("-")[0] for entry in folder.iterdir()) == ["1", "2", "jit_add"]


def test_it_stays_on_until_the_last_thread_has_left(folder):
    first = keeping_programs()
    first.__enter__()
    with keeping_programs():
        leaving = threading.Thread(target=first.__exit__, args=(None, None, None))
        leaving.start()
        leaving.join()
        assert jax.config.jax_compilation_cache_dir == str(folder)
    assert jax.config.jax_compilation_cache_dir is None


def test_a_folder_that_is_chosen_meanwhile_stays_chosen(folder, tmp_path):
    with keeping_programs():
        jax.config.update("jax_compilation_cache_dir", str(tmp_path))
    assert jax.config.jax_compilation_cache_dir == str(tmp_path)
