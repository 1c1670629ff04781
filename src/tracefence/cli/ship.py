import math
from contextlib import closing

import click

from tracefence.cli.options import dir_option, json_option
from tracefence.cli.progress import progress_bar
from tracefence.cli.screen import Screen, complain, print_json
from tracefence.errors import LogError, TracefenceError
from tracefence.events.text import duration, plural, size
from tracefence.settings import Settings, load_settings
from tracefence.settings.shipping import parse_url
from tracefence.ship.cluster.bulk import ClusterDestination
from tracefence.ship.destination import Destination
from tracefence.ship.lag import Lag, lag_of
from tracefence.ship.patience import Patience
from tracefence.ship.shipper import Shipment, Shipper
from tracefence.store.checkpoints import Checkpoint, checkpoints_in
from tracefence.store.segments import segment_files
from tracefence.traces.reader import how_to_fill


@click.command()
@click.argument("url", required=False)
@click.option("--otlp", is_flag=True, help="URL is an OTLP/HTTP receiver, and gets OpenTelemetry spans.")
@click.option("-f", "--follow", is_flag=True, help="Keep sending new lines, until Ctrl-C.")
@click.option("--status", is_flag=True, help="Send nothing, and show how far each destination is behind.")
@click.option("--resend", is_flag=True, help="First offer again the records that were refused and set aside.")
@json_option
@dir_option
def ship(
    folder: str | None, url: str | None, otlp: bool, follow: bool, status: bool, resend: bool, as_json: bool
) -> None:
    """Send what is new in the log to Elasticsearch or OpenSearch, or with --otlp to a tracing backend.

    URL defaults to the setting `ship`, or with --otlp to OTEL_EXPORTER_OTLP_ENDPOINT. A cluster's
    credentials come from TRACEFENCE_CLUSTER_API_KEY, or from TRACEFENCE_CLUSTER_USER and
    TRACEFENCE_CLUSTER_PASSWORD. The exit status is 1 while any record stands refused.
    """
    settings = load_settings(dir=folder)
    if status and (follow or resend):
        raise click.UsageError("--status sends nothing, so it takes neither --follow nor --resend.")
    if settings.dir.is_file():
        raise LogError(f"{settings.dir} is a file. Only a log folder or an archive can be shipped.")
    if not follow and not segment_files(settings.dir):
        raise LogError(f"There is no log in {settings.dir}. {how_to_fill(settings.dir)}")
    if status:
        lags = [lag_of(checkpoint) for checkpoint in _checkpoints(settings, url, otlp)]
        print_json(lags) if as_json else _show_lags(lags)
        raise SystemExit(1 if any(lag.refused_records for lag in lags) else 0)
    with closing(_destination(settings, url, otlp)) as destination:
        patience = Patience(math.inf if follow else settings.shipping.retry_for, on_wait=complain)
        shipper = Shipper(settings, destination, patience, complain)
        if resend:
            shipper.resend()
        if follow:
            complain(f"Shipping {settings.dir} to {destination.url}. Ctrl-C stops.")
            shipper.follow()
        with progress_bar("Shipping") as progress:
            shipment = shipper.catch_up(progress)
    print_json([shipment]) if as_json else _show_shipment(shipment)
    raise SystemExit(1 if shipment.refused_records or shipment.damaged_segments else 0)


def _destination(settings: Settings, url: str | None, otlp: bool) -> Destination:
    if otlp:
        try:
            from tracefence.ship.otlp.export import OtlpDestination
        except ImportError:
            raise TracefenceError(
                '--otlp needs the extra `otel`. In a clone of tracefence, run: pip install ".[otel]"'
            ) from None
        return OtlpDestination(url, settings.shipping, complain)
    if cluster := settings.ship if url is None else parse_url(url):
        return ClusterDestination(cluster, settings.shipping)
    raise TracefenceError("Say where to ship: `tracefence ship http://localhost:9200`, or set `ship`.")


def _checkpoints(settings: Settings, url: str | None, otlp: bool) -> list[Checkpoint]:
    found = {} if url or otlp else {c.destination: c for c in checkpoints_in(settings.dir)}
    if url or otlp or settings.ship or not found:
        with closing(_destination(settings, url, otlp)) as destination:
            found.setdefault(destination.name, Checkpoint(settings.dir, destination.name))
    return list(found.values())


def _show_shipment(shipment: Shipment) -> None:
    screen = Screen()
    if shipment.bytes:
        sent = f"{size(shipment.bytes)} of log, as {plural(shipment.records, 'record')},"
        screen.paragraph(f"{sent} to {shipment.destination}.", ("Sent ", "good"))
    elif shipment.resent_records:
        screen.paragraph(f"{plural(shipment.resent_records, 'record')} again.", ("Sent ", "good"))
    else:
        screen.paragraph(f"Nothing new to send to {shipment.destination}.")
    if shipment.refused_records:
        advice = "--status shows those that are kept for --resend"
        screen.paragraph(f"{plural(shipment.refused_records, 'record')} refused. {advice}.", style="bad")


def _show_lags(lags: list[Lag]) -> None:
    screen = Screen()
    for lag in lags:
        screen.paragraph(lag.destination, style="bold")
        if lag.unsent_bytes:
            amount = f"{size(lag.unsent_bytes)} in {plural(lag.unsent_segments, 'segment')}"
            screen.paragraph(
                f"{duration(lag.lag_seconds * 1000)} behind: {amount} to send", "  ", style="warn"
            )
        else:
            screen.paragraph("up to date", "  ", style="good")
        if lag.refused_records:
            count = plural(lag.refused_records, "record")
            screen.paragraph(
                f"{count} refused and set aside for --resend: {lag.refused_reason}", "  ", style="bad"
            )
