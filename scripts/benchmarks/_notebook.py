"""The peer of `replay`, as a program: polars, TF-IDF of 1-2-grams, MiniBatchKMeans.

It saves the work that we save: it fits on a sample, and labels each different sequence once.
"""

import sys

import polars as pl
from sklearn.cluster import MiniBatchKMeans
from sklearn.feature_extraction.text import TfidfVectorizer

SAMPLE = 10_000

source, target, k, key, item, time, *gap = sys.argv[1:]  # the gap is in the unit of the times
scan = pl.scan_ndjson if source.endswith(".jsonl") else lambda p: pl.scan_csv(p, infer_schema=False)
events, groups = scan(source).select(key, item, time).sort(time, maintain_order=True), [key]
if gap:
    opens = (pl.col(key) != pl.col(key).shift()) | (pl.col(time).diff() > int(gap[0]))
    events = events.group_by(key).agg(item, time).explode(item, time)  # quicker than sorting by key
    events, groups = events.with_columns(visit=opens.fill_null(True).cum_sum()), ["visit"]
sequences = (
    events.group_by(groups)
    .agg(
        *[pl.col(key).first()] * bool(gap),
        text=pl.col(item),
        start=pl.col(time).first(),
        end=pl.col(time).last(),
        length=pl.len(),
    )
    .with_columns(pl.col("text").list.join("\t"))  # quicker than joining within the groups
    .collect()
)
sample = sequences["text"].sample(min(SAMPLE, sequences.height), seed=0).to_list()
vectoriser = TfidfVectorizer(ngram_range=(1, 2), token_pattern=r"[^\t]+", lowercase=False)
means = MiniBatchKMeans(int(k), random_state=0).fit(vectoriser.fit_transform(sample))
different = sequences.select(pl.col("text").unique())
clusters = means.predict(vectoriser.transform(different["text"].to_list()))
finals = sequences.join(different.with_columns(cluster=clusters), "text")
finals.drop("text").write_ndjson(target)
