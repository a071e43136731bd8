"""The commands around the engine."""

import contextlib
import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, SecretStr

from streamclust.errors import StreamclustError
from streamclust.settings.carried import Carrier
from streamclust.settings.conditions import Condition, only
from streamclust.settings.feeds import READING_MESSAGES, Urls
from streamclust.settings.group import SettingsGroup
from streamclust.settings.kinds import Count, Duration, Name, TopicName, TopicNames, setting

MSK_IAM = "AWS_MSK_IAM"
Mechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"]
Extension = Annotated[str, Field(pattern=r"^[A-Za-z]+=[ -~]+$")]
Regroup = Annotated[
    Literal["auto", "yes", "no"],
    BeforeValidator(lambda value: ("no", "yes")[value] if isinstance(value, bool) else value),
]

# Left to pydantic, 20260301 would be seconds since 1970.
Moment = Annotated[
    datetime,
    BeforeValidator(lambda text: datetime.fromisoformat(text) if isinstance(text, str) else text),
]


def _time_or_name(value: Any) -> Any:
    """A time is spelt in one way, so that it can be compared with a stored one."""
    with contextlib.suppress(ValueError, OverflowError):
        time = datetime.fromisoformat(str(value))
        return time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC).isoformat()
    if value is None or re.fullmatch(r"[\w.-]+", str(value), re.ASCII):
        return value
    raise ValueError("expected an ISO time such as 2026-04-01T00:00Z, or a service's name")


_CONNECTING = Condition(
    lambda settings, use: not use.reads_files or use.command == "send" or settings.out_topic,
    "when only files are read and written",
)
_NO_FILES = Condition(
    lambda _, use: not use.reads_files or use.command == "send", "when files are named"
)
_REGISTRY_USER = Condition(lambda settings, _: settings.schema_registry_user, "without its user")
_LOGGING_IN = Condition(
    lambda settings, _: settings.sasl_user or settings.sasl_mechanism == MSK_IAM,
    "without --sasl-user",
)
_CREATING = Condition(
    lambda settings, use: use.command == "send" or settings.out_topic, "without --out-topic"
)


def _range(text: Any) -> Any:
    found = re.fullmatch(r"(\d+) *- *(\d+)", text) if isinstance(text, str) else None
    if not (found and 1 <= int(found[1]) <= int(found[2]) <= 64):
        raise ValueError("expected a range such as 2-12, within 1-64")
    return int(found[1]), int(found[2])


Range = Annotated[tuple[int, int], BeforeValidator(_range)]


@only(_CONNECTING)
class KafkaSettings(SettingsGroup):
    """Kafka"""

    brokers: Name = setting(
        "localhost:9092",
        "host:port of one or more brokers, with commas",
        pattern=r"^\s*([\w.-]+|\[[\w:]+\])(:\d{1,5})?(\s*,\s*([\w.-]+|\[[\w:]+\])(:\d{1,5})?)*\s*$",
    )
    topic: TopicNames | None = setting(None, "the topic of events, or several", only=[_NO_FILES])
    tls: bool = setting(False, "encrypt, trusting the system's authorities")
    tls_ca: Path | None = setting(None, "encrypt, trusting the authority in this PEM file")
    tls_cert: Path | None = setting(None, "a client certificate, as PEM")
    tls_key: Path | None = setting(None, "its private key, if in a file of its own")
    sasl_user: Name | None = setting(None, "log in as this user, with STREAMCLUST_SASL_PASSWORD")
    sasl_password_file: Path | None = setting(
        None, "or with the password in this file", only=[_LOGGING_IN]
    )
    sasl_mechanism: Mechanism = setting(
        "PLAIN",
        "PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or AWS_MSK_IAM",
        only=[_LOGGING_IN],
    )
    oauth_token_url: Urls | None = setting(
        None, "use OAUTHBEARER with tokens from here; the user and password are the client's"
    )
    oauth_scope: Name | None = setting(None, "the scope to ask for")
    oauth_extension: list[Extension] = setting([], "NAME=VALUE to send to brokers with the token")

    @property
    def encrypted(self) -> bool:
        return bool(self.tls or self.tls_ca or self.tls_cert) or self.sasl_mechanism == MSK_IAM

    def check_login(self) -> None:
        mechanism = self.sasl_mechanism if "sasl_mechanism" in self.model_fields_set else None
        if self.oauth_token_url and mechanism not in (None, "OAUTHBEARER"):
            raise StreamclustError(f"--oauth-token-url is for OAUTHBEARER, not {mechanism}")
        wants_oauth = mechanism == "OAUTHBEARER" or self.oauth_scope or self.oauth_extension
        if (wants_oauth or self.oauth_token_url) and not (self.oauth_token_url and self.sasl_user):
            raise StreamclustError(
                "OAuth needs --oauth-token-url, and the client id as --sasl-user"
            )
        if mechanism == MSK_IAM and self.sasl_user:
            raise StreamclustError(f"{MSK_IAM} takes AWS's credentials, and no --sasl-user")


class Secrets(SettingsGroup):
    """Secrets

    No flag sets these, as anyone on the machine can read a command line.
    """

    sasl_password: SecretStr | None = setting(
        None, "the password of the SASL user", only=[_CONNECTING, _LOGGING_IN]
    )
    schema_registry_password: SecretStr | None = setting(
        None, "that of the schema registry's user", only=[READING_MESSAGES, _REGISTRY_USER]
    )
    key_secret: SecretStr | None = setting(None, "the secret that keys are hashed with")
    api_token: SecretStr | None = setting(None, "the token that look-ups must bring")


class ServiceSettings(SettingsGroup):
    """Service"""

    host: Name = setting("127.0.0.1", "the address that HTTP is served on")
    port: int = setting(9464, "the HTTP port; 0 picks a free one", ge=0, le=65_535)
    stalled_after: Duration = setting(60, "without an event, until the page shows a stalled feed")
    log_level: Literal["debug", "info", "warning", "error"] = setting(
        "info", "debug, info, warning or error"
    )


class DaemonSettings(SettingsGroup):
    """Daemon"""

    name: TopicName = setting("streamclust", "the consumer group, and the prefix of its topics")
    outputs: TopicName | None = setting(
        None, "the prefix of the output topics, if not the name", Carrier.STATE
    )
    checkpoint_interval: Duration = setting(2, "between checkpoints, which finals wait for")
    regroup: Regroup = setting(
        "auto", "pass events through an internal topic by key: auto, yes or no"
    )
    dead_letters: bool = setting(False, "copy unusable messages to NAME.dead")
    accept_loss: bool = setting(
        False, "carry on if unread records were deleted, or the input is compacted or was made anew"
    )
    session_timeout: Duration = setting(10, "until a silent instance's partitions are moved")
    stuck_after: Duration = setting(180, "without progress, until /healthz fails")
    handover: Annotated[str | None, BeforeValidator(_time_or_name)] = setting(
        None,
        "an ISO time: replay writes the sequences closed by then, and run the rest. "
        "Or, for run, the name of a service to take over from",
        Carrier.STATE,
    )

    @property
    def handover_time(self) -> datetime | None:
        is_time = self.handover and not self.predecessor
        return datetime.fromisoformat(str(self.handover)) if is_time else None

    @property
    def predecessor(self) -> str | None:
        return self.handover if ":" not in (self.handover or "") else None


class ReplaySettings(SettingsGroup):
    """Replay"""

    out: Name | None = setting(None, "write finals to this .jsonl, .csv or .parquet file, or to -")
    out_topic: TopicName | None = setting(None, "write finals to this topic")
    events_out: Name | None = setting(None, "write the input rows with their sequence and cluster")
    clusters_out: Path | None = setting(
        None, "write the clusters, with their outcomes, to this .csv or .json file"
    )
    report: Path | None = setting(None, "write a page about the clusters to this .html file")
    since: Moment | None = setting(None, "leave out events before this ISO time (UTC if no offset)")
    until: Moment | None = setting(None, "and those from this time on")
    compare_k: Range | None = setting(
        None, "also print the quality of each k in a range, such as 2-12"
    )
    as_live: bool = setting(False, "label as the daemon would have, with the model of each moment")
    threads: int | None = setting(None, "threads to use (default: one a core)", ge=1, le=1024)


class SendSettings(SettingsGroup):
    """Sending"""

    rate: float | None = setting(None, "events a second (default: as fast as possible)", gt=0)
    partitions: Count = setting(
        4, "the partitions of the topic, if it has to be created", only=[_CREATING]
    )


class DemoSettings(SettingsGroup):
    """Demo"""

    scenario: Literal["shop", "clinic"] = setting(
        "shop", "shop, or clinic for an emergency department"
    )
    seconds: Duration | None = setting(None, "stop after this long (default: on Ctrl-C)")
