import httpx
import pytest

import multiway as mw


@pytest.fixture(scope="session")
def explorer():
    with mw.explore(browser=False, wait=False) as running:
        yield running


@pytest.fixture
def connect():
    """A client of an explorer's requests: `connect(explorer).post("view", json=...)`."""
    clients = []

    def connect(explorer):
        base = f"{explorer.url}api/"
        clients.append(httpx.Client(base_url=base, timeout=120, trust_env=False))
        return clients[-1]

    yield connect
    for client in clients:
        client.close()


@pytest.fixture
def api(explorer, connect):
    return connect(explorer)


@pytest.fixture
def odd_csv():
    """Names and labels that some reader would take for markup, a formula or code."""
    labels = ["<script>window.ran=1</script>", "$x$", "=1+1", "');raise SystemExit('"]
    rows = [
        f"{label},{answer},{3 + 7 * i + 20 * (i % 2 == j)}"
        for i, label in enumerate(labels)
        for j, answer in enumerate(["<img src=x onerror=window.ran=1>", "é\\n"])
    ]
    return "\n".join(["<b>Kind</b>,=A1,count", *rows])
