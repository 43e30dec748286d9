# One image for every command. The torch wheel brings its own CUDA libraries.
FROM python:3.11-slim

RUN --mount=type=bind,target=/source \
    pip install --no-cache-dir '/source[sequence]' \
    && useradd --uid 10001 --create-home icsl \
    && install -d -o icsl /data

USER 10001
ENV ICSL_DATA_DIR=/data/state HF_HOME=/data/hub
VOLUME /data
ENTRYPOINT ["icsl"]
CMD ["worker"]
