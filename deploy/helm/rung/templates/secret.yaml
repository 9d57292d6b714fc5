{{- if not .Values.secrets.existing }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "rung.labels" . | nindent 4 }}
stringData:
  keys: {{ required "give secrets.existing, or secrets.keys and secrets.secret" .Values.secrets.keys | quote }}
  secret: {{ required "give secrets.existing, or secrets.keys and secrets.secret" .Values.secrets.secret | quote }}
{{- end }}
