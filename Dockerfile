FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=dev
RUN make bin/rungd bin/rung VERSION=$VERSION && mkdir /empty

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/bin/rungd /src/bin/rung /bin/
COPY --from=build --chown=65532:65532 /empty /data
COPY --from=build --chown=65532:65532 /empty /tmp
USER 65532:65532
# Listening beyond loopback needs --keys-file.
ENV PATH=/bin RUNG_LISTEN=0.0.0.0:7700 RUNG_DATA=/data
VOLUME /data
EXPOSE 7700
ENTRYPOINT ["rungd"]
