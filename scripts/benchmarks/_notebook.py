"""The peer of `replay`, as a program: polars, TF-IDF of 1-2-grams, MiniBatchKMeans."""

import sys

import polars as pl
from sklearn.cluster import MiniBatchKMeans
from sklearn.feature_extraction.text import TfidfVectorizer

source, target, k, key, item, time = sys.argv[1:]
read = pl.read_ndjson if source.endswith(".jsonl") else lambda p: pl.read_csv(p, infer_schema=False)
sequences = (
    read(source)
    .sort(time, maintain_order=True)
    .group_by(key, maintain_order=True)
    .agg(
        text=pl.col(item).str.join("\t"),
        start=pl.col(time).first(),
        end=pl.col(time).last(),
        length=pl.len(),
    )
)
vectoriser = TfidfVectorizer(ngram_range=(1, 2), token_pattern=r"[^\t]+", lowercase=False)
vectors = vectoriser.fit_transform(sequences["text"].to_list())
clusters = MiniBatchKMeans(int(k), random_state=0).fit_predict(vectors)
sequences.drop("text").with_columns(cluster=clusters).write_ndjson(target)
