"""Prometheus metrics."""

from collections.abc import Iterator, Mapping

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from kda.node.status import Status


class Counters:
    """What a node has done since it started."""

    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        self.films = Counter(
            "kda_films", "Films finished.", ["channel", "outcome"], registry=self._registry
        )
        self.turned_away = Counter(
            "kda_turned_away", "Films not accepted.", ["channel"], registry=self._registry
        )
        self.seconds = Histogram(
            "kda_film_seconds",
            "From a film's acceptance to its result.",
            buckets=(0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600),
            registry=self._registry,
        )

    def exposition(self, status: Status) -> bytes:
        """These counters and a status, in Prometheus's text format."""
        gauges = CollectorRegistry()
        gauges.register(_Gauges(status))
        return generate_latest(self._registry) + generate_latest(gauges)


class _Gauges(Collector):
    def __init__(self, status: Status) -> None:
        self._status = status

    def collect(self) -> Iterator[GaugeMetricFamily]:
        status = self._status
        for name, text, value in (
            ("kda_healthy", "Whether films can be taken and graded.", status.health.ok),
            ("kda_queued_films", "Films without a result yet.", status.queued),
            ("kda_set_aside_films", "Films that crashed or hung the grader.", status.set_aside),
            ("kda_rejected_files", "Files whose delivery failed.", sum(status.rejected.values())),
        ):
            yield GaugeMetricFamily(name, text, value)
        yield _labelled("kda_undelivered_files", "Files that wait.", "target", status.undelivered)
        yield _labelled("kda_model_info", "The model in use.", "sha256", {status.model_sha256: 1})
        shares = {one.scanner: one.ungraded_share for one in status.drift}
        yield _labelled("kda_ungraded_share", "Of the scanner's latest films.", "scanner", shares)
        for field, text in (
            ("mix_distance", "Distance of the grade mix from the model's card."),
            ("feature_shift", "Shift of the features from the model's card."),
            ("warning", "Whether the scanner's films differ. Not a measure of accuracy."),
        ):
            values = {
                one.scanner: getattr(one, field) for one in status.drift if one.warning is not None
            }
            yield _labelled(f"kda_drift_{field}", text, "scanner", values)


def _labelled(name: str, text: str, label: str, values: Mapping[str, float]) -> GaugeMetricFamily:
    family = GaugeMetricFamily(name, text, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
