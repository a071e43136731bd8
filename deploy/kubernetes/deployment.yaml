# Not a StatefulSet: all state is in Kafka.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: streamclust
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    spec:
      # The links would add STREAMCLUST_PORT=tcp://... and others, which are not valid settings.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 40 # the last checkpoints may take 20 s
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: streamclust
          image: streamclust
          envFrom:
            - configMapRef: {name: streamclust}
          env:
            - {name: STREAMCLUST_HOST, value: 0.0.0.0}
            - name: STREAMCLUST_SASL_USER
              valueFrom:
                secretKeyRef: {name: streamclust, key: sasl-user}
            - name: STREAMCLUST_SASL_PASSWORD
              valueFrom:
                secretKeyRef: {name: streamclust, key: sasl-password}
            - name: STREAMCLUST_KEY_SECRET
              valueFrom:
                secretKeyRef: {name: streamclust, key: key-secret, optional: true}
          ports:
            - {name: http, containerPort: 9464}
          # /healthz answers while kernels compile, and fails only on what a restart can cure.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 24
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: cache, mountPath: /cache}
      volumes:
        - name: cache
          emptyDir: {}
