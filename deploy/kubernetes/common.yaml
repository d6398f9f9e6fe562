# What the solver and the learner share. It is merged into both.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    metadata:
      labels: { uses-store: "true" }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: mpcloop
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: { name: mpcloop, key: REDIS_PASSWORD }
            - { name: MPCLOOP_STORE, value: "redis://:$(REDIS_PASSWORD)@redis:6379" }
            - { name: MPCLOOP_FILES, value: /problems/problem.py }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: problem, mountPath: /problems, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: problem, configMap: { name: problem } }
        - { name: tmp, emptyDir: {} }
