# Beside the team's own namespace, another team's gets nothing.
apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels:
    example.com/team: retail
---
apiVersion: v1
kind: Namespace
metadata:
  name: billing
  labels:
    example.com/team: finance
