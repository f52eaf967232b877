# One command in a fresh Mac. Its output is in `kubectl logs job/sw-vers`.
apiVersion: batch/v1
kind: Job
metadata: { name: sw-vers }
spec:
  backoffLimit: 1
  template:
    spec:
      restartPolicy: Never
      nodeSelector: { cocoon-macos/node: "true" }
      tolerations: [{ key: cocoon-macos/node, operator: Exists }]
      containers:
        - name: mac
          image: ghcr.io/cocoonstack/cocoon-macos/tahoe:26
          command: [sh, -c, 'echo "hello from $(POD)"; sw_vers']
          env:
            - { name: POD, valueFrom: { fieldRef: { fieldPath: metadata.name } } }
          resources:
            limits: { cpu: "4", memory: 8Gi }
