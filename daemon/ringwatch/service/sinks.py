"""The log, and the webhooks and Alertmanagers that the settings name."""

from ringwatch.service.jobs import Job
from ringwatch.service.status import DaemonStatus
from ringwatch.sinks.local import LocalSink, log_alert
from ringwatch.sinks.sink import Sink
from ringwatch.store.delivery import Outbox


def open_http_sinks(
    daemon: DaemonStatus, outbox: Outbox, console: str
) -> tuple[list[Sink], list[Job]]:
    """The sinks, and the jobs that have them resend. httpx is imported only if one needs it."""
    settings = daemon.settings
    settings.sinks.check_secrets()
    sinks: list[Sink] = [LocalSink("log", outbox, console, log_alert)]
    jobs = []
    for name, webhook in settings.sinks.webhooks.items():
        from ringwatch.sinks.webhook import WebhookSink

        sinks.append(WebhookSink(name, webhook, outbox))
    for url in settings.sinks.alertmanager.urls:
        from ringwatch.sinks.alertmanager import AlertmanagerSink

        sink = AlertmanagerSink(url, settings, outbox, console, lambda: daemon.caught_up_at)
        sinks.append(sink)
        jobs.append(Job(sink.resend, settings.sinks.alertmanager.resend.total_seconds()))
    return sinks, jobs
