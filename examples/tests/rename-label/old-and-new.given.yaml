# Either label gives the same binding.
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
  name: blog
  labels:
    team: retail
