# Beside the Team in teams.yaml, one with a single stage.
apiVersion: platform.example.com/v1
kind: Team
metadata:
  name: search
spec:
  group: search-developers
  stages: [dev]
