# Debian, not Alpine: the CEL library has no wheel for musl.
FROM python:3.13.1-slim-bookworm

ENV PYTHONUNBUFFERED=1 PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore

# The runtime libraries, and the exporter that `OTEL_*` turns on.
COPY requirements-image.lock /src/
RUN pip install --no-deps --require-hashes -r /src/requirements-image.lock
COPY pyproject.toml README.md /src/
COPY sayso /src/sayso
RUN pip install --no-deps /src && rm -r /src && useradd --uid 10001 --create-home sayso

USER 10001
WORKDIR /app
ENTRYPOINT ["sayso"]
CMD ["--help"]
