# Untested. It needs the KubeRay operator, an image with autobayes[ray] installed, and a claim that holds the data.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: autobayes
spec:
  entrypoint: autobayes search /data/a.npz --nuisance s --budget 2h --ray auto --out /data/run
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}  # The head only drives.
      template:
        spec:
          containers:
            - name: head
              image: YOUR_IMAGE
              resources: {limits: {cpu: 4, memory: 16Gi}}
              volumeMounts: [{name: data, mountPath: /data}]
          volumes: [{name: data, persistentVolumeClaim: {claimName: YOUR_CLAIM}}]
    workerGroupSpecs:
      - groupName: gpus
        replicas: 4
        minReplicas: 4
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: YOUR_IMAGE
                resources: {limits: {cpu: 4, memory: 16Gi, nvidia.com/gpu: 1}}
