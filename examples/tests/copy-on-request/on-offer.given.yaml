# Only a Secret with the label is copied.
apiVersion: v1
kind: Namespace
metadata:
  name: shop
  annotations:
    example.com/secrets: wildcard-tls
---
apiVersion: v1
kind: Namespace
metadata:
  name: blog
  annotations:
    example.com/secrets: private
---
apiVersion: v1
kind: Secret
metadata:
  name: wildcard-tls
  namespace: infra
  labels:
    example.com/shared: "true"
type: Opaque
stringData:
  key: made-up
---
apiVersion: v1
kind: Secret
metadata:
  name: private
  namespace: infra
type: Opaque
stringData:
  key: made-up
