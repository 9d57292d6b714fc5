apiVersion: v2
name: rung
description: One region of the Rung leaderboard server
version: 0.1.0
kubeVersion: ">=1.23.0-0"
