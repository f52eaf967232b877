# Two Macs that stay up, on different hosts if possible. Enter one with `kubectl exec -it deploy/macs -- zsh`.
apiVersion: apps/v1
kind: Deployment
metadata: { name: macs }
spec:
  replicas: 2
  selector: { matchLabels: { app: macs } }
  # On a full fleet, an update needs an old pod's slot.
  strategy: { rollingUpdate: { maxSurge: 0, maxUnavailable: 1 } }
  template:
    metadata: { labels: { app: macs } }
    spec:
      terminationGracePeriodSeconds: 60
      nodeSelector: { cocoon-macos/node: "true" }
      tolerations: [{ key: cocoon-macos/node, operator: Exists }]
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: { matchLabels: { app: macs } }
      containers:
        - name: mac
          image: ghcr.io/cocoonstack/cocoon-macos/tahoe:26
          resources:
            limits: { cpu: "4", memory: 8Gi }
