# A daemon on each node. Pods reach it through a socket on the host, and so share its RAM.
#
# Set the image, the NFS server, the store's group, the node's cache folder and the sizes. Make the
# secret first, with a certificate for the name shardd-peers.shardd.svc:
#
#   kubectl create namespace shardd
#   kubectl -n shardd create secret generic shardd --from-file=node.pem --from-file=node.key \
#     --from-file=ca.pem --from-file=token
apiVersion: v1
kind: Namespace
metadata:
  name: shardd
  labels:
    pod-security.kubernetes.io/enforce: privileged  # No lower level allows hostPath.
---
apiVersion: v1
kind: ConfigMap
metadata: {name: shardd, namespace: shardd}
data:
  shardd.toml: |
    store = "/nas/models"
    socket = "/run/shardd/shardd.sock"
    socket-group = "shardd"
    state-dir = "/var/lib/shardd"
    disk = "1TiB"
    ram = "32GiB"
    listen = "0.0.0.0:7450"
    peer = ["shardd-peers.shardd.svc"]
    tls-cert = "/etc/shardd/secret/node.pem"
    tls-key = "/etc/shardd/secret/node.key"
    tls-ca = "/etc/shardd/secret/ca.pem"
    token-file = "/etc/shardd/secret/token"
    # Probes and Prometheus come from outside the pod.
    http = "0.0.0.0:7451"
    public-http = true
---
# One DNS name with the address of every daemon.
apiVersion: v1
kind: Service
metadata: {name: shardd-peers, namespace: shardd}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: shardd}
  ports:
    - {name: grpc, port: 7450}
    - {name: http, port: 7451}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: shardd, namespace: shardd}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: shardd}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: shardd}
      ports: [{port: 7450}]
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
      ports: [{port: 7451}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: shardd, namespace: shardd}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: shardd}
  template:
    metadata:
      labels: {app.kubernetes.io/name: shardd}
    spec:
      automountServiceAccountToken: false
      # Kubernetes would otherwise set variables whose names start with SHARDD_.
      enableServiceLinks: false
      priorityClassName: system-node-critical
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      securityContext:
        runAsUser: 7450
        runAsGroup: 7450
        fsGroup: 7450  # For the secret. It is not applied to NFS or to the host's folders.
        supplementalGroups: [2000]  # The store's group.
        # This profile may forbid io_uring, and the daemon then reads with pread.
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # The kubelet makes the host's folders for root.
        - name: own-folders
          image: shardd:0.1.0
          command: [chown, "7450:7450", /run/shardd, /var/lib/shardd]
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [CHOWN]}
          volumeMounts:
            - {name: socket, mountPath: /run/shardd}
            - {name: state, mountPath: /var/lib/shardd}
      containers:
        - name: shardd
          image: shardd:0.1.0
          command: [shardd, --config, /etc/shardd/config/shardd.toml]
          ports:
            - {name: grpc, containerPort: 7450}
            - {name: http, containerPort: 7451}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          # The RAM tier counts against this container, and not against the pods that map it.
          resources:
            requests: {cpu: "2", memory: 36Gi}
            limits: {memory: 36Gi}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/shardd/config}
            - {name: secret, mountPath: /etc/shardd/secret}
            - {name: store, mountPath: /nas/models}
            - {name: socket, mountPath: /run/shardd}
            - {name: state, mountPath: /var/lib/shardd}
      volumes:
        - name: config
          configMap: {name: shardd}
        - name: secret
          secret: {secretName: shardd, defaultMode: 0440}
        - name: store
          nfs: {server: nas.example.org, path: /models}
        - name: socket
          hostPath: {path: /run/shardd, type: DirectoryOrCreate}
        - name: state
          hostPath: {path: /var/lib/shardd, type: DirectoryOrCreate}
