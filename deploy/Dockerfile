# From the top of a clone:  docker build -f deploy/Dockerfile -t shardd:0.1.0 .
# The image has the three programs, for the CPU.
FROM debian:12-slim AS build
# Debian keeps only the newest version of a package, so a pin would soon break the build.
# hadolint ignore=DL3008
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates curl \
 && rm -rf /var/lib/apt/lists/*
WORKDIR /opt/shardd
COPY pixiw pixi.toml ./
RUN ./pixiw install
COPY . .
RUN ./pixiw run build \
 && ./pixiw run cmake --install build --prefix /usr/local \
 && rm -rf .pixi/envs/default/lib/rustlib .pixi/envs/default/lib/*.a

FROM debian:12-slim
# The programs look for their libraries, and libcurl for its certificates, where they were built.
COPY --from=build /opt/shardd/.pixi/envs/default/lib /opt/shardd/.pixi/envs/default/lib
COPY --from=build /opt/shardd/.pixi/envs/default/ssl /opt/shardd/.pixi/envs/default/ssl
COPY --from=build /usr/local/bin /usr/local/bin
RUN groupadd --gid 7450 shardd \
 && useradd --uid 7450 --gid shardd --home-dir /var/lib/shardd shardd \
 && install -d -o shardd -g shardd /var/lib/shardd /run/shardd
USER 7450:7450
EXPOSE 7450 7451
CMD ["shardd", "--config", "/etc/shardd/shardd.toml"]
