"""The settings of a backfill, be it started from the command line, from Python or on Spark."""

from pydantic import BaseModel

from streamclust.settings.algorithms import AlgorithmSettings
from streamclust.settings.engine import LearningSettings, ModelSettings, SequenceSettings
from streamclust.settings.feeds import SchemaSettings
from streamclust.settings.input import InputSettings
from streamclust.settings.outcomes import OutcomeSettings
from streamclust.settings.service import KafkaSettings, ReplaySettings
from streamclust.settings.tables import (
    FOR_TABLES_ALONE,
    ColumnSettings,
    PClusterSettings,
    RecordSettings,
)

GROUPS: tuple[type[BaseModel], ...] = (
    InputSettings,
    SequenceSettings,
    ReplaySettings,
    OutcomeSettings,
    AlgorithmSettings,
    ModelSettings,
    LearningSettings,
    KafkaSettings,
    SchemaSettings,
    ColumnSettings,
    RecordSettings,
    PClusterSettings,
)
WITHOUT = FOR_TABLES_ALONE
SINGLES = ("partitions", "handover")  # of other groups
NAMES = {name for group in GROUPS for name in group.model_fields} - {*WITHOUT} | {*SINGLES}
# Spark reads and writes the files, and has threads of its own.
NOT_ON_SPARK = {
    *KafkaSettings.model_fields,
    *SchemaSettings.model_fields,
    *("as_live", "events_out", "out_topic", "partitions", "threads"),
    *("format", "encoding", "skip_lines", "log_format"),
}
