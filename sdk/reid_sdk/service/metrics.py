"""Prometheus metrics."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily
from prometheus_client.registry import Collector

from reid_sdk.inference.model import Model
from reid_sdk.service.site import Site


class Metrics:
    """The metrics of one application, in a registry of their own."""

    def __init__(self, site: Site) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        registry.register(ModelCollector(site.model))
        self.request_count = Counter(
            "reid_requests", "Responses sent.", ["route", "status"], registry=registry
        )
        self.request_seconds = Histogram(
            "reid_request_seconds", "Request latency.", ["route"], registry=registry
        )
        self.accepted_requests = Gauge(
            "reid_accepted_requests", "Requests that are queued or running.", registry=registry
        )
        self.last_add_time = Gauge(
            "reid_last_add_timestamp_seconds",
            "Time of the last add.",
            ["camera"],
            registry=registry,
        )
        Gauge(
            "reid_expiry_held", "1 while retention ignores a clock jump.", registry=registry
        ).set_function(lambda: bool(site.retention and site.retention.is_held))
        for camera, coverage in site.gallery.cameras().items():
            if coverage.last:  # keeps the series of a camera that stopped before this process began
                self.last_add_time.labels(camera or "").set(coverage.last.timestamp())


class ModelCollector(Collector):
    """Exposes a model's running totals as counters."""

    def __init__(self, model: Model) -> None:
        self._model = model

    def collect(self) -> Iterator[CounterMetricFamily]:
        for name, description, value in (
            ("reid_embedded_crops", "Crops embedded.", self._model.image_count),
            ("reid_embedded_batches", "Inference batches run.", self._model.batch_count),
        ):
            counter = CounterMetricFamily(name, description, value)
            counter.add_sample(name, {}, value)  # dashboards also query the name without _total
            yield counter
