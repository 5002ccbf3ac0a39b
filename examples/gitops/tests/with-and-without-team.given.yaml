# A namespace that names no team gets no binding, and takes traffic only from itself.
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
  name: scratch
