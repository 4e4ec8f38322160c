# A job that warms its model on the node that it was given, and then generates. Its namespace must
# allow hostPath volumes.
apiVersion: batch/v1
kind: Job
metadata: {name: generate, namespace: shardd}
spec:
  backoffLimit: 2
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        supplementalGroups: [7450]  # The socket's group.
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # A cold cache only makes the job slower, so this never fails.
        - name: warm
          image: shardd:0.1.0
          command:
            - sh
            - -c
            - timeout 900 shardctl warm -- "$MODEL" || echo "$MODEL is not wholly warm" >&2
          env: &environment
            - {name: MODEL, value: Qwen/Qwen3-32B}
            - {name: SHARDD_ADDRESS, value: "unix:/run/shardd/shardd.sock"}
          securityContext: &confined
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: &mounts
            # The folder and not the socket, which is made anew when the daemon restarts.
            - {name: socket, mountPath: /run/shardd, readOnly: true}
      containers:
        - name: generate
          image: shardd:0.1.0
          command: [infer-client, generate, $(MODEL), "Why is the sky blue?"]
          env: *environment
          resources:
            requests: {cpu: "8", memory: 8Gi}
            limits: {memory: 8Gi}
          securityContext: *confined
          volumeMounts: *mounts
      volumes:
        - name: socket
          hostPath: {path: /run/shardd, type: Directory}
