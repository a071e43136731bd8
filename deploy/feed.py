"""Put a simulated shop's events on STREAMCLUST_TOPIC as they happen, until stopped."""

import contextlib
import itertools
import time

import orjson

from streamclust.demo.simulated import SCENARIOS, Feed
from streamclust.kafka.blocking import topic_sink
from streamclust.settings import load_settings

SHOP = SCENARIOS["shop"]._replace(pause=1)  # visits take seconds, so that some soon end
VISITS_A_SECOND = 50
NEWCOMER_AFTER_SECONDS = 300


def main() -> None:
    settings, started = load_settings({}), time.time()
    feed = Feed(SHOP, VISITS_A_SECOND, settings.seed, started)
    with topic_sink(settings.topic, settings) as send:
        for second in itertools.count():
            if second == NEWCOMER_AFTER_SECONDS:
                feed.kinds.append(SHOP.newcomer)
            time.sleep(1)
            events = feed.until(time.time())
            send(
                [key.encode() for key, _, _ in events],
                [orjson.dumps({"key": key, "item": item, "ts": ts}) for key, item, ts in events],
            )


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        main()
