objects:
- apiVersion: helm.toolkit.fluxcd.io/v2
  kind: HelmRelease
  metadata:
    name: gateway
  spec:
    chart:
      spec:
        chart: gateway
        sourceRef:
          kind: HelmRepository
          name: platform
          namespace: flux-system
        version: "1.4.2"
    interval: 10m
    values:
      host: shop.apps.example.com
