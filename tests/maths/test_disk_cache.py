"""Compiled programs outlive the process, and a bad cache costs only time."""

import os
from concurrent.futures import ThreadPoolExecutor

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
assert events.count("cache_misses") == {}, events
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
            yield tmp_path / "programs"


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
    for misses in (5, 0):
        program = RUN.format(misses)
        with python("-c", program, HYBRID_JAX_CACHE=tmp_path, **unset) as process:
            assert finish(process) == (0, "")


def test_only_the_packages_own_programs_are_kept(folder):
    compile_afresh(1)
    kept_compile(2)
    compile_afresh(3)
    assert len(list(folder.glob("*-cache"))) == 1
    assert jax.config.jax_compilation_cache_dir is None
    assert jax.config.jax_persistent_cache_min_compile_time_secs == 1


def test_the_folder_is_the_users_alone(folder):
    folder.mkdir(0o755)
    kept_compile()
    assert folder.stat().st_mode & 0o777 == 0o700


def test_no_other_thread_sees_the_settings(folder):
    with keeping_programs(), ThreadPoolExecutor(1) as other:
        assert jax.config.jax_compilation_cache_dir == str(folder)
        assert other.submit(lambda: jax.config.jax_compilation_cache_dir).result() is None


def test_a_folder_that_cannot_be_written_is_no_error(folder):
    folder.write_text("in the way")
    kept_compile()
    assert folder.read_text() == "in the way"


def test_a_users_folder_wins_even_if_chosen_later(folder, tmp_path):
    kept_compile(1)
    jax.config.update("jax_compilation_cache_dir", str(tmp_path / "chosen"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    kept_compile(2)
    assert [len(list(each.glob("jit_add-*-cache"))) for each in (folder, tmp_path / "chosen")] == [
        1,
        1,
    ]


def test_it_can_be_turned_off(folder):
    jax.config.update("jax_enable_compilation_cache", False)
    kept_compile()
    assert not folder.exists()


def test_past_its_size_the_oldest_entries_go(folder, monkeypatch):
    kept_compile(1)
    (first,) = folder.glob("*-cache")
    monkeypatch.setattr(disk_cache, "MAX_BYTES", first.stat().st_size * 3 // 2)
    kept_compile(2)
    assert len(list(folder.glob("*-cache"))) == 1
    assert not first.exists()


def test_a_jax_without_such_settings_only_keeps_nothing(folder, monkeypatch):
    monkeypatch.delattr("jax._src.config.compilation_cache_max_size")
    kept_compile()
    assert not folder.exists()


def test_a_first_run_compiles_each_program_once():
    program = """
import jax, hybrid_jax as hj
names = []
jax.monitoring.register_event_time_span_listener(
    lambda event, *_, fun_name="", **__: "backend_compile" in event and names.append(fun_name)
)
hj.run(hj.LinearBandit([[[1.0], [0.5]]], [1.0]), hj.LinUCB(beta=1), n_online=5, trials=1)
assert names.count("jit(online_block)") == 1 and len(set(names)) == len(names), names
"""
    with python("-c", program) as process:
        assert finish(process) == (0, "")
