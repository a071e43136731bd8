"""A backfill on Spark, which does the shuffling, spilling and retrying. The steps are `replay`'s.

Only calls that Spark Connect has too are used.
"""

import importlib.util

if importlib.util.find_spec("pyspark") is None:
    raise ImportError("a backfill on Spark needs PySpark: pip install 'streamclust[spark]'")

from streamclust.spark.clustering import cluster

__all__ = ["cluster"]
