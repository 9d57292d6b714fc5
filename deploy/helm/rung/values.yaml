image:
  # Build it from the Dockerfile, and push it to your own registry.
  repository: rung
  tag: dev
  pullSecrets: []

region: local
# Fixed at the first start, and the same in all regions.
shards: 16
# Other regions: name -> the addresses of their peer services, as HOST:7710.
peers: {}
# Further flags, such as --keep-final=30d.
args: []

secrets:
  # A Secret with the entries "keys" and "secret". Without one, the chart makes it from the two below.
  existing: ""
  keys: ""
  secret: ""
  # Another Secret, whose entries become variables, such as RUNG_HISTORY_DB and RUNG_KAFKA_PASSWORD.
  environment: ""

journal:
  # 3 or 5, fixed at the first start.
  nodes: 3
  storage: 100Gi
  storageClass: ""
  # The node takes 80% of the memory limit as its --memory-limit.
  resources:
    requests: {cpu: "2", memory: 8Gi}
    limits: {memory: 8Gi}

# Nodes without a disk, which take a share of the shards and of the reads.
diskless:
  enabled: false
  minNodes: 1
  maxNodes: 10
  targetCPU: 60
  resources:
    requests: {cpu: "2", memory: 8Gi}
    limits: {memory: 8Gi}

service:
  type: ClusterIP

# How other regions reach this one. It exists only if there are peers.
peerService:
  type: LoadBalancer
  annotations: {}
