FROM python:3.12.11-slim-bookworm AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
ENV INSTALL="pip --python /opt/rigscope/bin/python install -c constraints.txt"
WORKDIR /src
COPY constraints.txt deploy/compose/slim-environment.sh ./
COPY exporter exporter
RUN python -m venv --without-pip /opt/rigscope

FROM build AS build-shared
RUN $INSTALL ./exporter

FROM build-shared AS build-exporter
RUN $INSTALL "./exporter[kubelet]"

FROM build-shared AS build-source
COPY pyproject.toml hatch_build.py README.md LICENSE ./
COPY bench_runner bench_runner

# Only what `rigscope baseline` imports. `up` builds every image before it starts anything.
FROM build-source AS build-baseline
RUN $INSTALL --no-compile numpy python-dateutil requests rich \
    && $INSTALL --no-compile --no-deps . \
    && sh slim-environment.sh /opt/rigscope

FROM build-source AS build-runner
# --build-arg EXTRAS=train adds PyTorch, which is several gigabytes.
ARG EXTRAS=
RUN $INSTALL --no-compile ".${EXTRAS:+[$EXTRAS]}" && sh slim-environment.sh /opt/rigscope

FROM python:3.12.11-slim-bookworm AS base
RUN useradd --uid 10001 --user-group --create-home rigscope \
    && install -d -o rigscope -g rigscope /data
COPY deploy/compose/as-folder-owner /usr/local/bin/
ENV PATH=/opt/rigscope/bin:$PATH RIGSCOPE_DATA_DIR=/data container=oci
USER 10001:10001
WORKDIR /data

FROM base AS baseline
COPY --from=build-baseline /opt/rigscope /opt/rigscope
ENTRYPOINT ["rigscope"]

FROM base AS runner
COPY --from=build-runner /opt/rigscope /opt/rigscope
ENTRYPOINT ["rigscope"]
CMD ["--help"]

FROM base AS exporter
COPY --from=build-exporter /opt/rigscope /opt/rigscope
ENV RIGSCOPE_WEB_LISTEN_ADDRESS=0.0.0.0:24835
EXPOSE 24835
ENTRYPOINT ["rigscope-exporter"]
