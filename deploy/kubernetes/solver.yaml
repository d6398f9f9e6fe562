apiVersion: apps/v1
kind: Deployment
metadata:
  name: solver
spec:
  selector:
    matchLabels: { app: solver }
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  template:
    metadata:
      labels: { app: solver }
    spec:
      terminationGracePeriodSeconds: 40
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app: solver }
      containers:
        - name: mpcloop
          image: mpcloop-solver
          env:
            - name: MPCLOOP_PLANT_TOKEN
              valueFrom:
                secretKeyRef: { name: mpcloop, key: MPCLOOP_PLANT_TOKEN }
            - name: MPCLOOP_OPERATOR_TOKEN
              valueFrom:
                secretKeyRef: { name: mpcloop, key: MPCLOOP_OPERATOR_TOKEN }
            - { name: MPCLOOP_RETENTION, value: 256MiB }
            # After SIGTERM, serve on until the Service has stopped sending new connections.
            - { name: MPCLOOP_DRAIN, value: "10" }
          ports:
            - { name: grpc, containerPort: 50051 }
            - { name: http, containerPort: 8000 }
          startupProbe: # compiling a large problem takes minutes
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
            timeoutSeconds: 2
          resources: # no limit on CPU, since throttling would make steps late
            requests: { cpu: "1", memory: 768Mi }
            limits: { memory: 2Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: solver
spec:
  selector: { app: solver }
  ports:
    - { name: grpc, port: 50051, targetPort: grpc, appProtocol: kubernetes.io/h2c }
    - { name: http, port: 8000, targetPort: http }
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: solver
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: solver }
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: 50 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: solver
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: solver }
