"""The daemon, killed as by `kill -9` after a given step of the first checkpoint with finals."""

import os
import signal
import sys

from aiokafka import AIOKafkaProducer

from streamclust.__main__ import run
from streamclust.kafka.checkpoints import Store
from streamclust.kafka.producer import Producer

STEPS = [
    "begin",
    "finals",
    "snapshot chunk",
    "snapshot manifest",
    "summary chunk",
    "summary manifest",
    "group offset",
    "commit",
]


def main():
    remaining, armed = int(sys.argv.pop(1)), False
    commit = Store.commit

    async def arming(store, checkpoint, read_up_to):
        nonlocal armed
        armed = bool(read_up_to and checkpoint.outputs and store.manifest)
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
    Producer.send, Producer.send_one = counted(Producer.send), counted(Producer.send_one)
    for name in "begin_transaction", "send_offsets_to_transaction", "commit_transaction":
        setattr(AIOKafkaProducer, name, counted(getattr(AIOKafkaProducer, name)))
    run()


if __name__ == "__main__":
    main()
