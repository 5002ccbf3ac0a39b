# A test shows a placeholder for the password.
apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels:
    example.com/team: retail
