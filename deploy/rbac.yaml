# The account of cocoon-macos-node, and all that it may do. docs/fleet.md explains each right.
apiVersion: v1
kind: Namespace
metadata: { name: cocoon-macos }
---
apiVersion: v1
kind: ServiceAccount
metadata: { name: node, namespace: cocoon-macos }
automountServiceAccountToken: false
---
# Kubernetes fills in the token. Deleting this Secret revokes it.
apiVersion: v1
kind: Secret
metadata:
  name: node-token
  namespace: cocoon-macos
  annotations: { kubernetes.io/service-account.name: node }
type: kubernetes.io/service-account-token
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: cocoon-macos-node }
rules:
  - { apiGroups: [""], resources: [nodes], verbs: [get, create] }
  - { apiGroups: [""], resources: [nodes/status], verbs: [patch] }
  - { apiGroups: [""], resources: [pods], verbs: [list, watch, delete] }
  - { apiGroups: [""], resources: [pods/status], verbs: [update] }
  - { apiGroups: [""], resources: [events], verbs: [create, patch] }
  # To check who calls for logs, exec and port-forward.
  - { apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create] }
  - { apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: cocoon-macos-node }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cocoon-macos-node }
subjects: [{ kind: ServiceAccount, name: node, namespace: cocoon-macos }]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: cocoon-macos-node, namespace: kube-node-lease }
rules:
  - { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: cocoon-macos-node, namespace: kube-node-lease }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: cocoon-macos-node }
subjects: [{ kind: ServiceAccount, name: node, namespace: cocoon-macos }]
---
# To learn which authority signs the API server's client certificate.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: cocoon-macos-node, namespace: kube-system }
rules:
  - { apiGroups: [""], resources: [configmaps], resourceNames: [extension-apiserver-authentication], verbs: [get] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: cocoon-macos-node, namespace: kube-system }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: cocoon-macos-node }
subjects: [{ kind: ServiceAccount, name: node, namespace: cocoon-macos }]
---
# Bind this only in the namespaces whose VMs use Secrets, ConfigMaps or pull secrets.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: cocoon-macos-node-secrets }
rules:
  - { apiGroups: [""], resources: [secrets, configmaps], verbs: [get] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: cocoon-macos-node-secrets, namespace: default }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cocoon-macos-node-secrets }
subjects: [{ kind: ServiceAccount, name: node, namespace: cocoon-macos }]
