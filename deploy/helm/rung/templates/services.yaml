apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "rung.labels" . | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  ports: [{name: http, port: 7700, targetPort: http}]
  selector: {{- include "rung.labels" . | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-journal
  labels: {{- include "rung.labels" . | nindent 4 }}
spec:
  clusterIP: None
  # The nodes must find each other to become ready.
  publishNotReadyAddresses: true
  ports: [{name: link, port: 7711}]
  selector: {{- include "rung.labels" . | nindent 4 }}
    app.kubernetes.io/component: journal
{{- if .Values.peers }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-peer
  labels: {{- include "rung.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.peerService.annotations }}
spec:
  type: {{ .Values.peerService.type }}
  # Other regions give port 7710, and use the one after it.
  ports: [{name: link, port: 7711, targetPort: link}]
  selector: {{- include "rung.labels" . | nindent 4 }}
    app.kubernetes.io/component: journal
{{- end }}
