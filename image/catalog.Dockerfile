# The OLM catalogue. Its context is the folder catalog/ that `cargo xtask bundle` writes.
FROM quay.io/operator-framework/opm:v1.73.0
COPY . /configs
RUN ["/bin/opm", "serve", "/configs", "--cache-dir=/tmp/cache", "--cache-only"]
LABEL operators.operatorframework.io.index.configs.v1=/configs
ENTRYPOINT ["/bin/opm"]
CMD ["serve", "/configs", "--cache-dir=/tmp/cache"]
