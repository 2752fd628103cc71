# One fit on one GPU. Name your registry, bucket and target below; then:
#   kubectl create secret generic gbdt-gpu-s3 --from-env-file=s3.env
#   kubectl apply -f docker/job.yaml
# s3.env sets AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
apiVersion: batch/v1
kind: Job
metadata:
  name: gbdt-gpu-train
spec:
  # A new pod runs the same command, which goes on from the checkpoint.
  backoffLimit: 3
  # Losing the node, as spot machines do, does not count against that limit.
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions:
          - type: DisruptionTarget
            status: "True"
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile:
          type: RuntimeDefault
      tolerations:
        - key: nvidia.com/gpu
          operator: Exists
          effect: NoSchedule
      containers:
        - name: train
          image: registry.example.com/gbdt-gpu:cuda
          args:
            - train
            - s3://my-bucket/train.parquet
            - --target=label
            - --model=s3://my-bucket/model.json
            - --checkpoint=s3://my-bucket/model.checkpoint
            # An error, and not the CPU, if the GPU cannot be used.
            - --device=cuda
          envFrom:
            - secretRef:
                name: gbdt-gpu-s3
          resources:
            requests:
              cpu: "2"
              memory: 8Gi
            limits:
              memory: 8Gi
              nvidia.com/gpu: 1
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: scratch
              mountPath: /tmp
      volumes:
        - name: scratch
          emptyDir: {}
