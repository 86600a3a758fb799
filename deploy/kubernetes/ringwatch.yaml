# First: kubectl create secret generic ringwatch --from-literal=token="$(openssl rand -hex 24)"
apiVersion: v1
kind: ConfigMap
metadata:
  name: ringwatch
data:
  ringwatch.toml: |
    [kafka]
    brokers = "kafka:9092"

    [http]
    # Where analysts reach the console: your ingress, or this with `kubectl port-forward`.
    public_url = "http://127.0.0.1:9750"
---
apiVersion: v1
kind: Service
metadata:
  name: ringwatch
  labels:
    app.kubernetes.io/name: ringwatch
spec:
  clusterIP: None
  # So that Prometheus scrapes it while it loads its state.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: ringwatch
  ports:
    - name: http
      port: 9750
      targetPort: http
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ringwatch
spec:
  serviceName: ringwatch
  # One process sees the whole market. A second would send every alert again.
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: ringwatch
  template:
    metadata:
      labels:
        app.kubernetes.io/name: ringwatch
    spec:
      automountServiceAccountToken: false
      # They would add RINGWATCH_* variables that are not settings.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        # Numba reads compiled kernels only from a folder that it can also write to.
        - name: kernels
          image: &image ringwatch:0.2.0
          command: [cp, -R, /var/cache/ringwatch/., /kernels]
          securityContext: &confined
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - { name: kernels, mountPath: /kernels }
      containers:
        - name: ringwatch
          image: *image
          args: [run]
          env:
            - name: RINGWATCH_CONFIG
              value: /etc/ringwatch/ringwatch.toml
            - name: RINGWATCH_HTTP__TOKEN
              valueFrom:
                secretKeyRef: { name: ringwatch, key: token }
          ports:
            - { name: http, containerPort: 9750 }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 15
            timeoutSeconds: 10
            failureThreshold: 4
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 10
            timeoutSeconds: 10
          resources:
            requests: { cpu: "2", memory: 2Gi }
            limits: { memory: 6Gi }
          securityContext: *confined
          volumeMounts:
            - { name: state, mountPath: /var/lib/ringwatch }
            - { name: config, mountPath: /etc/ringwatch, readOnly: true }
            - { name: kernels, mountPath: /var/cache/ringwatch }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: config, configMap: { name: ringwatch } }
        - { name: kernels, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
  volumeClaimTemplates:
    # Block storage: SQLite's locks are not safe on a network file system.
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 20Gi
