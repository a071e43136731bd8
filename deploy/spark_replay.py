"""`streamclust spark` as the file that spark-submit needs."""

import sys

from streamclust.cli.main import main

main(["spark", *sys.argv[1:]])
