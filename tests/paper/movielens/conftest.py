import socket

import numpy as np
import pytest


@pytest.fixture(autouse=True)
def cache(monkeypatch, tmp_path):
    """An empty cache, and a download URL that refuses connections: no test leaves the machine."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/ml-100k.zip"
        monkeypatch.setenv("HYBRID_JAX_MOVIELENS_URL", url)
        monkeypatch.setenv("HYBRID_JAX_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield tmp_path / "cache" / "movielens"


@pytest.fixture(scope="session")
def true_stars():
    """150 users by 60 movies, in two camps of opposite taste."""
    rng = np.random.default_rng(0)
    camp, genre = rng.choice([-1, 1], 150), rng.choice([-1, 1], 60)
    return 3 + rng.uniform(-0.6, 0.6, 60) + np.outer(camp, genre)


@pytest.fixture(scope="session")
def u_data(true_stars, tmp_path_factory):
    """Most of `true_stars`, in half stars. Row u is user u + 1, column m movie 7m."""
    seen = np.random.default_rng(1).random(true_stars.shape) < 0.8
    path = tmp_path_factory.mktemp("ratings") / "u.data"
    path.write_text(
        "".join(
            f"{user + 1}\t{7 * movie}\t{round(2 * true_stars[user, movie]) / 2:g}\t880000000\n"
            for user, movie in np.argwhere(seen)
        )
    )
    return path
