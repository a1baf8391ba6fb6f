# Adds prof to one of Docker's official PHP images, from a release tarball. It needs no Rust and no compiler.
#
#   docker build -f packaging/Dockerfile --build-arg IMAGE=php:8.2-fpm dist
#
# The context holds the one tarball that fits the image: its PHP version, its processor, and glibc or (Alpine) musl.
ARG IMAGE=php:8.2-fpm
FROM ${IMAGE}

ADD prof-*.tar.gz /opt/
RUN /opt/prof-*/prof install && ln -s /opt/prof-*/prof /usr/local/bin/prof
