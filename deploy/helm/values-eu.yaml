region: eu
peers:
  us: [rung-us.example.com:7710]
  cn: [rung-cn.example.com:7710]
secrets:
  existing: rung # with the same "secret" in every region
diskless:
  enabled: true
