FROM python:3.12.11-slim-bookworm AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src
COPY constraints.txt ./
COPY exporter exporter
RUN python -m venv /opt/rigscope

FROM build AS build-exporter
RUN /opt/rigscope/bin/pip install -c constraints.txt ./exporter

FROM build AS build-runner
COPY pyproject.toml hatch_build.py README.md LICENSE ./
COPY bench_runner bench_runner
# --build-arg EXTRAS=train adds PyTorch, which is several gigabytes.
ARG EXTRAS=
RUN /opt/rigscope/bin/pip install -c constraints.txt ".${EXTRAS:+[$EXTRAS]}"

FROM python:3.12.11-slim-bookworm AS base
RUN useradd --uid 10001 --user-group --create-home rigscope \
    && install -d -o rigscope -g rigscope /data
ENV PATH=/opt/rigscope/bin:$PATH RIGSCOPE_DATA_DIR=/data container=oci
USER 10001:10001
WORKDIR /data

FROM base AS runner
COPY --from=build-runner /opt/rigscope /opt/rigscope
ENTRYPOINT ["rigscope"]
CMD ["--help"]

FROM base AS exporter
COPY --from=build-exporter /opt/rigscope /opt/rigscope
ENV RIGSCOPE_WEB_LISTEN_ADDRESS=0.0.0.0:24835
EXPOSE 24835
ENTRYPOINT ["rigscope-exporter"]
