# Without the original, the copy fails and says why.
apiVersion: v1
kind: Namespace
metadata:
  name: shop
