"""The daemon, killed as by `kill -9` after a given step of the first checkpoint past an offset.

Every checkpoint has a summary, and all after the first have the kind of piece that is given.
"""

import os
import signal
import sys

from aiokafka import AIOKafkaProducer

from streamclust.__main__ import run
from streamclust.daemon.pacing import Pace
from streamclust.engine.storage.increments import Chain
from streamclust.kafka.checkpoints import Store
from streamclust.kafka.producer import Producer

STEPS = [
    "begin",
    "finals",
    "snapshot chunk",
    "snapshot manifest",  # with the deletion of what a base replaces
    "summary chunk",
    "summary manifest",
    "group offset",
    "commit",
]


def main():
    kind, last_step, past = sys.argv[1:4]
    del sys.argv[1:4]
    remaining, armed = STEPS.index(last_step), False
    commit, weigh = Store.commit, Chain.weigh

    async def arming(store, checkpoint, read_up_to):
        nonlocal armed
        if armed := max(read_up_to.values(), default=0) > int(past):
            assert checkpoint.outputs
            assert (checkpoint.piece > 0) == (kind == "increment")
        await commit(store, checkpoint, read_up_to)

    def counted(step):
        async def wrapper(self, *arguments):
            nonlocal remaining
            result = await step(self, *arguments)
            if armed and transactional(self):
                if remaining == 0:
                    os.kill(os.getpid(), signal.SIGKILL)
                remaining -= 1
            return result

        return wrapper

    def transactional(writer):
        client = writer.client if isinstance(writer, Producer) else writer
        return client._txn_manager.transactional_id is not None

    Store.commit = arming
    Chain.weigh = lambda chain, *_: weigh(chain, 0, kind == "increment")
    Pace.due = lambda *_: True
    Producer.send, Producer.send_one = counted(Producer.send), counted(Producer.send_one)
    for name in "begin_transaction", "send_offsets_to_transaction", "commit_transaction":
        setattr(AIOKafkaProducer, name, counted(getattr(AIOKafkaProducer, name)))
    run()


if __name__ == "__main__":
    main()
