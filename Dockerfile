FROM docker.io/library/rust:1.95-slim-bookworm AS build
# Perl is for image/embed-crates.sh. The two libraries go into the image, so take their latest fixes.
RUN apt-get update && apt-get install --yes --no-install-recommends perl libc6 libgcc-s1
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package nsconfig \
    && sh image/make-root.sh target/release/nsconfig /image

# `cargo xtask image` reads this stage too: keep to one setting a line.
FROM scratch
COPY --from=build /image /
LABEL org.opencontainers.image.title="nsconfig"
LABEL org.opencontainers.image.description="Keeps templated Kubernetes objects in place for every selected namespace"
LABEL org.opencontainers.image.licenses="Apache-2.0"
ENV PATH=/usr/local/bin
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/nsconfig"]
CMD ["run"]
