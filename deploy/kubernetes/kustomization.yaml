# Edit the image and the settings. See docs/deploying.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yaml, service.yaml]

labels:
  - pairs: {app.kubernetes.io/name: streamclust}
    includeSelectors: true

images:
  - name: streamclust
    newName: registry.example.com/streamclust
    newTag: 0.1.0

# The generated name changes with the settings, which rolls the pods.
configMapGenerator:
  - name: streamclust
    literals:
      - STREAMCLUST_BROKERS=kafka:9093
      - STREAMCLUST_TLS=true
      - STREAMCLUST_SASL_MECHANISM=SCRAM-SHA-512
      - STREAMCLUST_TOPIC=events
      - STREAMCLUST_GAP=30m
