{{- if .Values.diskless.enabled }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-diskless
  labels: {{- include "rung.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "rung.labels" . | nindent 6 }}
      app.kubernetes.io/component: diskless
  template: {{- include "rung.pod" (dict "root" . "kind" "diskless") | nindent 4 }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ .Release.Name }}-diskless
  labels: {{- include "rung.labels" . | nindent 4 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ .Release.Name }}-diskless}
  minReplicas: {{ .Values.diskless.minNodes }}
  maxReplicas: {{ .Values.diskless.maxNodes }}
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: Utilization, averageUtilization: {{ .Values.diskless.targetCPU }}}}
  # A new node loads every shard, which takes CPU of its own and moves shards.
  behavior:
    scaleUp: {stabilizationWindowSeconds: 120, policies: [{type: Pods, value: 2, periodSeconds: 120}]}
    scaleDown: {stabilizationWindowSeconds: 600, policies: [{type: Pods, value: 1, periodSeconds: 120}]}
{{- end }}
