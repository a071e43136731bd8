# From the repository's root: docker build --file deploy/Dockerfile --tag streamclust .
FROM python:3.11-slim-bookworm

RUN --mount=type=bind,target=/source \
    pip install --no-cache-dir --constraint /source/requirements.lock '/source[avro,msk,protobuf]' \
    && useradd --uid 10001 --no-create-home --shell /usr/sbin/nologin streamclust \
    && install --directory --owner 10001 --mode 700 /cache

# The one place that is written to. Kernels are compiled at the first start and not here, because
# numba's cache fits only the CPU model that made it.
ENV NUMBA_CACHE_DIR=/cache TMPDIR=/cache
VOLUME /cache

USER 10001
EXPOSE 9464
ENTRYPOINT ["streamclust"]
CMD ["run"]
