apiVersion: apps/v1
kind: Deployment
metadata:
  name: learner
spec:
  replicas: 1 # during an update, the new one stands by until the old one gives up its lease
  selector:
    matchLabels: { app: learner }
  template:
    metadata:
      labels: { app: learner }
    spec:
      containers:
        - name: mpcloop
          image: mpcloop-learner
          resources:
            requests: { cpu: 500m, memory: 1Gi }
            limits: { memory: 4Gi }
