# hdbscan has no wheel for arm64, so the packages are installed where there is a compiler.
FROM python:3.11-bookworm AS build

# An empty TORCH_INDEX gives PyPI's torch, which runs on NVIDIA GPUs and is several GB larger.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
WORKDIR /source
COPY requirements.txt pyproject.toml README.md LICENSE ./
COPY docker/ docker/
COPY strategies/ strategies/
COPY backend/ backend/
RUN sh docker/install.sh /opt/nextspan

FROM python:3.11-slim-bookworm

ENV PATH=/opt/nextspan/bin:$PATH \
    NEXTSPAN_DATA_DIR=/data \
    HF_HOME=/data/huggingface \
    NUMBA_CACHE_DIR=/data/numba \
    PYTHONUNBUFFERED=1

COPY --from=build /opt/nextspan /opt/nextspan
COPY docker/ /source/docker/
RUN useradd --create-home --uid 1001 nextspan \
    && install -d -o nextspan /data /keys

USER 1001
WORKDIR /data
VOLUME /data
EXPOSE 9090
HEALTHCHECK --interval=15s --timeout=5s --start-period=60s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:9090/health')"]
CMD ["nextspan", "serve", "--host", "0.0.0.0"]
