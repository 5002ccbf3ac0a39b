# Only a team's Group gets a sandbox.
apiVersion: user.openshift.io/v1
kind: Group
metadata:
  name: team-retail
---
apiVersion: user.openshift.io/v1
kind: Group
metadata:
  name: auditors
