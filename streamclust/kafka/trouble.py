"""Telling trouble with Kafka that passes from refusals that no retry will cure."""

import contextlib
from collections.abc import Iterator

from aiokafka import errors

from streamclust.errors import StreamclustError
from streamclust.kafka.clients import token_provider
from streamclust.settings import Settings

# What a broker outage, a rebalance, being fenced or being refused can raise.
TROUBLE = (errors.KafkaError, TimeoutError, ConnectionError)

_TOO_LARGE = "a message is larger than the broker allows: raise max.message.bytes of"
_REFUSALS = {
    errors.TopicAuthorizationFailedError: "an ACL is missing for the topic",
    errors.GroupAuthorizationFailedError: "an ACL is missing for the group",
    errors.TransactionalIdAuthorizationFailed: "an ACL is missing for the transactional id",
    errors.ClusterAuthorizationFailedError: "the ACL IdempotentWrite on the cluster is missing",
    errors.InvalidSessionTimeoutError: (
        "--session-timeout is outside the broker's group.min.session.timeout.ms (6 s by default) "
        "and group.max.session.timeout.ms"
    ),
    errors.InvalidTransactionTimeout: "the broker's transaction.max.timeout.ms is under 5 minutes",
    errors.InconsistentGroupProtocolError: "another program uses this --name as its group",
    errors.MessageSizeTooLargeError: _TOO_LARGE,
    errors.RecordListTooLargeError: _TOO_LARGE,
}
# aiokafka does not call these retriable, as they need a new client. Each attempt makes one.
_CURED_BY_A_NEW_CLIENT = (
    errors.KafkaUnavailableError,
    errors.KafkaTimeoutError,
    errors.ProducerFenced,
    errors.InvalidProducerEpoch,
)


def refusal(error: BaseException) -> str | None:
    """The cause and its cure, if this is a refusal that we know."""
    cause = _root(error)
    if (text := _REFUSALS.get(type(cause))) is None:
        return None
    subjects = cause.args[:1] or getattr(error, "__notes__", [])[:1]  # the topic, group or id
    names = [name for each in subjects for name in (each if isinstance(each, set) else [each])]
    return " ".join([text, *sorted(map(str, names))])


def passes(error: BaseException) -> bool:
    """Whether waiting can cure it, however often it comes."""
    cause = _root(error)
    return bool(getattr(cause, "retriable", True)) or isinstance(cause, _CURED_BY_A_NEW_CLIENT)


def described(error: BaseException) -> str:
    return " ".join([repr(_root(error)), *getattr(error, "__notes__", [])])


@contextlib.contextmanager
def as_one_line(settings: Settings, remark: str = "") -> Iterator[None]:
    """For start-up and one-off commands, where trouble with Kafka is the user's to fix."""
    try:
        yield
    except TROUBLE as error:
        if cause := refusal(error):
            raise StreamclustError(f"Kafka refuses: {cause}") from None
        secured = settings.sasl_user or settings.encrypted
        advice = "the address, certificate and credentials" if secured else "--brokers"
        provider = token_provider(settings)
        detail = (provider and provider.failure) or str(error) or "no answer in time"
        raise StreamclustError(
            f"cannot reach or use Kafka at {settings.brokers} ({detail}): check {advice}{remark}"
        ) from None


def _root(error: BaseException) -> BaseException:
    """aiokafka wraps what it did not expect in a plain KafkaError."""
    while type(error) is errors.KafkaError and error.__cause__:
        error = error.__cause__
    return error
