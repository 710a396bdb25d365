"""CPU for each request on the Messages route of nginx, LiteLLM and `tierline serve`, and memory for each open stream.

usage: run.py BINARY   (a release build)

The first run installs the peers into TIERLINE_PEERS, by default ~/.cache/tierline-peers. All then runs in a network
namespace that has only loopback, so this needs Linux, `unshare` and `ip`.
"""

import contextlib
import http.client
import json
import os
import resource
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.dont_write_bytecode = True
import gateways
from gateways import Recipe

WORKLOADS = {"small": 3, "burst": 200, "paced": 200, "slow": 50}  # the words in each reply
CONNECTIONS = 8
ROUNDS = 3
SECONDS = 3
STREAMS = 5000


class Gateway:
    def __init__(self, recipe: Recipe, process: subprocess.Popen[bytes]) -> None:
        self.recipe = recipe
        self.process = process
        self.cpu_ms: dict[str, list[float]] = {workload: [] for workload in WORKLOADS}
        self.peak_mb = 0.0

    def connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection("127.0.0.1", self.recipe.port, timeout=60)

    def begin(self, connection: http.client.HTTPConnection, workload: str) -> http.client.HTTPResponse:
        body = {"model": "bench", "max_tokens": 500, "messages": [{"role": "user", "content": workload}]}
        headers = {"authorization": f"Bearer {gateways.KEY}", "anthropic-version": "2023-06-01", "content-type": "application/json"}
        connection.request("POST", "/v1/messages", json.dumps(body if workload == "small" else {**body, "stream": True}), headers)
        return connection.getresponse()

    def ask(self, connection: http.client.HTTPConnection, workload: str) -> None:
        response = self.begin(connection, workload)
        reply = response.read()
        if response.status != 200 or reply.count(b" word") != WORKLOADS[workload] or b"end_turn" not in reply:
            raise ConnectionError(f"{self.recipe.name} answered {workload} with {response.status} {reply[-200:]!r}")
        if self.recipe.name == "LiteLLM" and "rust" not in response.getheader("x-litellm-gateway", ""):
            raise ConnectionError("LiteLLM did not take its Rust path")

    def load(self, workload: str, seconds: float) -> int:
        """Asks for that long, and at least once on each connection. Gives the number of replies."""

        def on_one_connection(end: float) -> int:
            with contextlib.closing(self.connect()) as connection:
                replies = 0
                while not replies or time.monotonic() < end:
                    self.ask(connection, workload)
                    replies += 1
                return replies

        with ThreadPoolExecutor(CONNECTIONS) as pool:
            return sum(pool.map(on_one_connection, [time.monotonic() + seconds] * CONNECTIONS))

    def wait_until_up(self) -> None:
        deadline = time.monotonic() + 180
        while True:
            try:
                self.load("small", 0)
                return
            except ConnectionError as error:
                if self.process.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"{self.recipe.name} did not start: {error}")
                time.sleep(0.5)

    def settled_cpu_ms(self) -> float:
        """CPU so far, once the work behind the responses is done."""
        earlier = -2
        while (ticks := sum(map(cpu_ticks, process_tree(self.process.pid)))) - earlier > 1:
            earlier = ticks
            time.sleep(0.2)
        return ticks * 1000 / os.sysconf("SC_CLK_TCK")

    def resident_mb(self) -> float:
        pages = sum(int(read(f"/proc/{pid}/statm").split()[1]) for pid in process_tree(self.process.pid))
        return pages * os.sysconf("SC_PAGE_SIZE") / 1e6

    def measure(self, workload: str) -> None:
        before = self.settled_cpu_ms()
        replies = self.load(workload, SECONDS)
        self.peak_mb = max(self.peak_mb, self.resident_mb())
        self.cpu_ms[workload].append((self.settled_cpu_ms() - before) / replies)

    def kb_for_each_stream(self) -> float:
        """Holds streams that have each had 200 deltas, and have not ended."""
        before = self.resident_mb()
        with contextlib.ExitStack() as connections:
            for _ in range(STREAMS):
                response = self.begin(connections.enter_context(contextlib.closing(self.connect())), "endless")
                if not any(b" word199" in line for line in response):
                    raise ConnectionError("a stream ended")
            return (self.resident_mb() - before) * 1000 / STREAMS


def read(path: str | Path) -> str:
    # A thread may end while it is listed.
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(path).read_text()
    return ""


def process_tree(pid: int) -> list[int]:
    children = [int(child) for task in Path(f"/proc/{pid}/task").iterdir() for child in read(task / "children").split()]
    return [pid, *(descendant for child in children for descendant in process_tree(child))]


def cpu_ticks(pid: int) -> int:
    """User and system time, with that of the children which have ended."""
    return sum(map(int, read(f"/proc/{pid}/stat").rpartition(")")[2].split()[11:15]))


@contextlib.contextmanager
def running(recipe: Recipe) -> Iterator[Gateway]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        for name, text in recipe.files.items():
            Path(home, name).write_text(text)
        environment = {"PATH": os.environ["PATH"], "HOME": home, **recipe.environment}
        quiet = subprocess.DEVNULL
        process = subprocess.Popen(recipe.command, cwd=home, env=environment, stdout=quiet, stderr=quiet, start_new_session=True)
        try:
            yield Gateway(recipe, process)
        finally:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def leave_the_network() -> None:
    """Starts this script again in a namespace that has only loopback. In there, it returns."""
    if "IN_NAMESPACE" not in os.environ:
        as_root = ["--map-root-user"] if os.geteuid() else []
        os.execvpe("unshare", ["unshare", "--net", *as_root, sys.executable, *sys.argv], {**os.environ, "IN_NAMESPACE": "1"})
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


def compare(recipes: list[Recipe]) -> None:
    with contextlib.ExitStack() as stack:
        started = [stack.enter_context(running(recipe)) for recipe in recipes]
        for gateway in started:
            gateway.wait_until_up()
            for workload in WORKLOADS:
                gateway.load(workload, 1)
        for _ in range(ROUNDS):
            for workload in WORKLOADS:
                for gateway in started:
                    gateway.measure(workload)
    peer = next(gateway for gateway in started if gateway.recipe.name == "LiteLLM")
    print(f"| gateway | {' | '.join(WORKLOADS)} | memory |")
    for gateway in started:
        medians = [[statistics.median(it.cpu_ms[workload]) for it in (gateway, peer)] for workload in WORKLOADS]
        cells = " | ".join(f"{own:.3f} ms ({own / peers:.2f}×)" for own, peers in medians)
        print(f"| {gateway.recipe.name} | {cells} | {gateway.peak_mb:.0f} MB |")


def main(binary: Path) -> None:
    ours = [gateways.tierline(9103 + at, binary, record) for at, record in enumerate(("off", "attempts", "full"))]
    recipes = [gateways.nginx(9101), gateways.litellm(9102), *ours]
    leave_the_network()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 4 * STREAMS), most_files))
    stub = [sys.executable, str(Path(__file__).resolve().with_name("stub.py")), str(gateways.STUB_PORT)]
    with running(Recipe("stub", gateways.STUB_PORT, stub, {})) as provider:
        provider.wait_until_up()
        compare(recipes)
        with running(ours[1]) as gateway:
            gateway.wait_until_up()
            print(f"\nmemory for each of {STREAMS} streams at once: {gateway.kb_for_each_stream():.0f} KB")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]).resolve())
