apiVersion: v1
kind: Namespace
metadata:
  name: payments-dev
  labels: {example.com/team: payments}
---
apiVersion: v1
kind: Namespace
metadata:
  name: payments-prod
  labels: {example.com/team: payments}
