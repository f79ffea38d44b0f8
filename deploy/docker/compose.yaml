# Two coordinators on a three-member etcd. docs/operations.md says how to fill
# ./secrets. On one host this survives the loss of a container, not of the host.
name: onelane

x-image: &image
  build:
    context: ../..
    dockerfile: deploy/docker/Dockerfile
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]

x-etcd: &etcd
  <<: *image
  entrypoint:
    - etcd
    - --data-dir=/var/lib/onelane/etcd
    - --listen-client-urls=http://0.0.0.0:2379
    - --listen-peer-urls=http://0.0.0.0:2380
    - --initial-cluster=etcd-1=http://etcd-1:2380,etcd-2=http://etcd-2:2380,etcd-3=http://etcd-3:2380
    - --auto-compaction-mode=periodic
    - --auto-compaction-retention=10m
  networks: [store]
  healthcheck:
    test: [CMD, etcdctl, endpoint, health]
    interval: 5s

x-coordinator: &coordinator
  <<: *image
  # The account that owns ./secrets, since nobody else can read them.
  user: ${ONELANE_UID:?run as ONELANE_UID=$$(id -u) docker compose ...}
  command:
    - serve
    - --listen=0.0.0.0:7420
    - --http=0.0.0.0:7421
    - --etcd=http://etcd-1:2379,http://etcd-2:2379,http://etcd-3:2379
    - --credentials=/etc/onelane/coordinator.pem
    - --dashboard-password-file=/etc/onelane/dashboard-password
  # The folder is mounted, not its files, so that replaced ones are seen.
  volumes: ["./secrets:/etc/onelane:ro"]
  # For its working copy of history.
  tmpfs: [/tmp]
  networks: [default, store]
  ulimits:
    nofile: 65536
  healthcheck:
    # It asks its own container, which the certificate does not name.
    test: [CMD, curl, --fail, --silent, --insecure, "https://127.0.0.1:7421/readyz"]
    interval: 5s
  depends_on:
    etcd-1: { condition: service_healthy }
    etcd-2: { condition: service_healthy }
    etcd-3: { condition: service_healthy }

services:
  etcd-1:
    <<: *etcd
    command: --name=etcd-1 --advertise-client-urls=http://etcd-1:2379 --initial-advertise-peer-urls=http://etcd-1:2380
    volumes: ["etcd-1:/var/lib/onelane"]
  etcd-2:
    <<: *etcd
    command: --name=etcd-2 --advertise-client-urls=http://etcd-2:2379 --initial-advertise-peer-urls=http://etcd-2:2380
    volumes: ["etcd-2:/var/lib/onelane"]
  etcd-3:
    <<: *etcd
    command: --name=etcd-3 --advertise-client-urls=http://etcd-3:2379 --initial-advertise-peer-urls=http://etcd-3:2380
    volumes: ["etcd-3:/var/lib/onelane"]
  coordinator-1:
    <<: *coordinator
    ports: ["7420:7420", "7421:7421"]
  coordinator-2:
    <<: *coordinator
    ports: ["7430:7420", "7431:7421"]

networks:
  # etcd has no TLS here, so only these containers and their host can reach it.
  store:
    internal: true

volumes:
  etcd-1:
  etcd-2:
  etcd-3:
