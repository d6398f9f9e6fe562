# kubectl apply -k deploy. docs/deployment.md says how to make the images and the secret first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: mpcloop

resources:
  - kubernetes/redis.yaml
  - kubernetes/solver.yaml
  - kubernetes/learner.yaml

patches:
  - path: kubernetes/common.yaml
    target: { kind: Deployment }

images:
  - { name: mpcloop-solver, newTag: 0.1.0 }
  - { name: mpcloop-learner, newTag: 0.1.0 }

# A map's name holds a hash of its files, so an edited problem rolls out like a new image.
configMapGenerator:
  - { name: problem, files: [problem.py] }
  - { name: redis, files: [redis.conf] }
