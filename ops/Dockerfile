# One image for every command. The torch wheel brings its own CUDA libraries, and LightGBM needs
# the system's OpenMP.
FROM python:3.11-slim

RUN --mount=type=bind,target=/source \
    apt-get update && apt-get install -y --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/* \
    && pip install --no-cache-dir '/source[sequence]' \
    && useradd --uid 10001 --create-home icsl \
    && install -d -o icsl /data

USER 10001
ENV ICSL_DATA_DIR=/data/state HF_HOME=/data/hub XDG_CACHE_HOME=/data/cache
# A new volume starts with this machine code. Another model of processor compiles its own.
RUN python -c 'from icsl_stream.evaluation.warm_up import warm_up; warm_up()'
VOLUME /data
ENTRYPOINT ["icsl"]
CMD ["worker"]
