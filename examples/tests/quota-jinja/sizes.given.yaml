# An unknown size counts as the smallest.
apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels:
    example.com/size: large
---
apiVersion: v1
kind: Namespace
metadata:
  name: blog
  labels:
    example.com/size: enormous
