"""Compare HTTP throughput with in-process throughput, then overload the service.

python benchmarks/service.py CROPS

CROPS is a directory of JPEG crops. The clients run on the same cores as the service.
"""

import argparse
import asyncio
import json
import subprocess
import sys
from base64 import b64encode
from collections import Counter
from collections.abc import Callable
from itertools import batched, count
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import psutil

from reid_sdk import Gallery, Model

CLIENT_COUNT = 32
OVERLOAD_CLIENT_COUNT = 320
CROPS_PER_REQUEST = 8
THROUGHPUT_SECONDS = 10
OVERLOAD_SECONDS = 60


async def send_requests(
    port: int,
    token: str,
    path: str,
    build_body: Callable[[], bytes],
    client_count: int,
    seconds: float,
) -> list[tuple[int, bytes]]:
    """Return each response's status and body. Raw sockets cost less CPU than an HTTP library."""
    responses, end_time = [], perf_counter() + seconds
    template = f"POST {path} HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {token}\r\n"
    template += "Content-Type: application/json\r\nContent-Length: {}\r\n\r\n"

    async def run_client() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        while perf_counter() < end_time:
            writer.write(template.format(len(body := build_body())).encode() + body)
            headers = await reader.readuntil(b"\r\n\r\n")
            length = int(headers.partition(b"content-length:")[2].split()[0])
            responses.append((status := int(headers.split()[1]), await reader.readexactly(length)))
            if status == 429:
                await asyncio.sleep(1)
        writer.close()

    await asyncio.gather(*(run_client() for _ in range(client_count)))
    return responses


async def print_memory_until_done(process: psutil.Process, task: asyncio.Future) -> None:
    while not task.done():
        await asyncio.wait([task], timeout=OVERLOAD_SECONDS / 6)
        print(f"  memory: {process.memory_info().rss / 1e6:.0f} MB")


def measure_in_process_rate(crops: list[bytes]) -> float:
    model, start_time, crop_count = Model("gsc", "cpu"), perf_counter(), 0
    while perf_counter() - start_time < THROUGHPUT_SECONDS:
        crop_count += len(model.embed(crops))
    return crop_count / (perf_counter() - start_time)


async def run_benchmark(crops: list[bytes], service: subprocess.Popen) -> list[int]:
    """Print the measurements, and return the ids of all acknowledged crops."""
    _, token, url = (service.stdout.readline().split()[-1] for _ in range(3))
    port, request_indexes = int(url.rpartition(":")[2]), count()
    image_lists = [
        json.dumps([b64encode(crop).decode() for crop in batch])
        for batch in batched(crops, CROPS_PER_REQUEST, strict=False)
    ]

    def build_body(extra_fields: str = "") -> bytes:
        index = next(request_indexes)
        images = image_lists[index % len(image_lists)]
        return f'{{"images": {images}{extra_fields.format(index)}}}'.encode()

    in_process_rate, start_time = measure_in_process_rate(crops), perf_counter()
    responses = await send_requests(
        port, token, "/embed", build_body, CLIENT_COUNT, THROUGHPUT_SECONDS
    )
    crop_count = sum(status == 200 for status, _ in responses) * CROPS_PER_REQUEST
    http_rate = crop_count / (perf_counter() - start_time)
    print(
        f"crops per second: {in_process_rate:,.0f} in process, {http_rate:,.0f} over HTTP "
        f"({http_rate / in_process_rate:.0%})"
    )

    overload = asyncio.ensure_future(
        send_requests(
            port,
            token,
            "/add",
            lambda: build_body(', "track": {}'),
            OVERLOAD_CLIENT_COUNT,
            OVERLOAD_SECONDS,
        )
    )
    await print_memory_until_done(psutil.Process(service.pid), overload)
    responses = overload.result()
    status_counts = dict(Counter(status for status, _ in responses))
    print(f"{OVERLOAD_CLIENT_COUNT} clients adding: {status_counts}")
    return [id for status, body in responses if status == 200 for id in json.loads(body)["ids"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("crops", type=Path)
    crops = [file.read_bytes() for file in sorted(parser.parse_args().crops.rglob("*.jpg"))[:1024]]

    with TemporaryDirectory() as directory:
        location = Path(directory, "site.db")
        command = [sys.executable, "-m", "reid_cli", "serve", location, "--port", "0"]
        with subprocess.Popen(
            [*command, "--device", "cpu"], stdout=subprocess.PIPE, text=True
        ) as service:
            try:
                ids = asyncio.run(run_benchmark(crops, service))
            finally:
                service.terminate()
        with Gallery.open(location, Model("gsc", "cpu")) as gallery:
            print(f"acknowledged: {len(ids):,}; stored: {gallery.forget(ids, dry_run=True):,}")


if __name__ == "__main__":
    main()
