# `tierline serve` in a container. docs/serve.md says how to run it.
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked -p tierline-cli

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --uid 10001 tierline \
    && install --directory --owner tierline /var/lib/tierline
COPY --from=build /source/target/release/tierline /usr/local/bin/tierline
USER tierline
WORKDIR /var/lib/tierline
VOLUME /var/lib/tierline
EXPOSE 8787
ENTRYPOINT ["tierline", "--config", "/etc/tierline/tierline.toml"]
CMD ["serve", "--host", "0.0.0.0", "--port", "8787"]
