# From the top of the tree: docker build -f packaging/container/Dockerfile -t ctprof .
ARG BASE=docker.io/library/debian:bookworm-slim

FROM $BASE AS build
WORKDIR /src
COPY tools/common.sh tools/install-packages tools/
RUN tools/install-packages build package
COPY . .
RUN tools/package deb

FROM $BASE
COPY --from=build /src/build/packages/*.deb /tmp/
# The libraries are those that ctprof loads to serve, to push and to use debuginfod.
RUN apt-get update \
	&& DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
		/tmp/ctprof_*.deb libmicrohttpd12 libcurl4 libdebuginfod1 ca-certificates pci.ids \
	&& rm -rf /tmp/*.deb /var/lib/apt/lists/*
# With this, NVIDIA's container runtime adds NVML. Without that runtime, ctprof loads the host's.
ENV NVIDIA_DRIVER_CAPABILITIES=utility
ENTRYPOINT ["ctprof"]
CMD ["agent", "--config", "/etc/ctprof/agent.conf"]
