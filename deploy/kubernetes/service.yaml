# Its name resolves to every pod, ready or not: each has its own metrics, needed most in trouble.
apiVersion: v1
kind: Service
metadata:
  name: streamclust
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  ports:
    - {name: http, port: 9464}
