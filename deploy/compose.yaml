# One node. docs/deploying.md says how to make the file of keys.
services:
  rung:
    build: ..
    command: ["--keys-file=/run/secrets/keys", "--name=rung"]
    ports: ["127.0.0.1:7700:7700"]
    volumes: ["data:/data"]
    secrets: [keys]
    restart: unless-stopped
    stop_grace_period: 30s
volumes:
  data:
secrets:
  keys:
    file: keys
