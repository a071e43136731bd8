"""How the group's partitions are shared among its members."""

from collections.abc import Mapping
from typing import Any

from aiokafka.coordinator.assignors.sticky.sticky_assignor import StickyPartitionAssignor
from aiokafka.coordinator.protocol import (
    ConsumerProtocolMemberAssignment,
    ConsumerProtocolMemberMetadata,
)


class StickyByTopic(StickyPartitionAssignor):  # type: ignore[misc]
    """Evens out each topic apart, moving as few partitions as it can.

    Evened out together, one member could get only input to forward, and the others all the state.
    """

    @classmethod
    def assign(cls, cluster: Any, members: Mapping[str, Any]) -> dict[str, Any]:
        shares = {name: ConsumerProtocolMemberAssignment(cls.version, [], b"") for name in members}
        for topic in sorted({topic for each in members.values() for topic in each.subscription}):
            readers = {
                name: ConsumerProtocolMemberMetadata(each.version, [topic], each.user_data)
                for name, each in members.items()
                if topic in each.subscription
            }
            for name, share in super().assign(cluster, readers).items():
                shares[name].assignment += share.assignment
        return shares
