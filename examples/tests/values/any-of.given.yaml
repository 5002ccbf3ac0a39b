# One namespace passes by its name, and one does not pass.
apiVersion: v1
kind: Namespace
metadata:
  name: vip-lounge
---
apiVersion: v1
kind: Namespace
metadata:
  name: blog
