apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}-journal
  labels: {{- include "rung.labels" . | nindent 4 }}
spec:
  serviceName: {{ .Release.Name }}-journal
  replicas: {{ .Values.journal.nodes }}
  # None is ready until all have started. Updates still go one by one.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "rung.labels" . | nindent 6 }}
      app.kubernetes.io/component: journal
  template: {{- include "rung.pod" (dict "root" . "kind" "journal") | nindent 4 }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: {{ .Values.journal.storage }}}}
        {{- with .Values.journal.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name }}-journal
  labels: {{- include "rung.labels" . | nindent 4 }}
spec:
  # Each shard's journal is on three nodes, also when there are five.
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "rung.labels" . | nindent 6 }}
      app.kubernetes.io/component: journal
