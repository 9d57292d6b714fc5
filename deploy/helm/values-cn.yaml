region: cn
peers:
  eu: [rung-eu.example.com:7710]
  us: [rung-us.example.com:7710]
secrets:
  existing: rung # with the same "secret" in every region
diskless:
  enabled: true
