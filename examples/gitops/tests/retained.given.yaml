# Its team has left. It keeps its restrictions, and loses its access.
apiVersion: v1
kind: Namespace
metadata:
  name: archive
  labels: {example.com/team: archive, nsconfig.io/retained: "true"}
