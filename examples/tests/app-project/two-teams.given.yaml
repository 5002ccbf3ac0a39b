# Only the namespaces of teams are listed.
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
---
apiVersion: v1
kind: Namespace
metadata:
  name: infra
