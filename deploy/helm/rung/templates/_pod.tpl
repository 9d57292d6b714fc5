{{- define "rung.labels" -}}
app.kubernetes.io/name: rung
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "rung.domain" -}}
{{ .Release.Name }}-journal.{{ .Release.Namespace }}.svc.cluster.local
{{- end }}

{{- /* Takes the root as .root, and "journal" or "diskless" as .kind. */ -}}
{{- define "rung.pod" -}}
{{- $kind := .kind -}}
{{- with .root -}}
{{- $join := list -}}
{{- if not (has (int .Values.journal.nodes) (list 3 5)) }}{{ fail "journal.nodes must be 3 or 5" }}{{ end -}}
{{- range until (int .Values.journal.nodes) -}}
{{- $join = append $join (printf "%s-journal-%d.%s:7710" $.root.Release.Name . (include "rung.domain" $.root)) -}}
{{- end -}}
metadata:
  labels:
    {{- include "rung.labels" . | nindent 4 }}
    app.kubernetes.io/component: {{ $kind }}
  annotations:
    # The cluster's secret is read at start. New keys need no restart.
    checksum/secret: {{ toJson .Values.secrets.secret | sha256sum }}
spec:
  # A service named rung would otherwise put variables that begin with RUNG_ into the pod.
  enableServiceLinks: false
  automountServiceAccountToken: false
  terminationGracePeriodSeconds: 40
  imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
  securityContext: {runAsNonRoot: true, runAsUser: 65532, fsGroup: 65532, fsGroupChangePolicy: OnRootMismatch, seccompProfile: {type: RuntimeDefault}}
  topologySpreadConstraints:
    {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
    - topologyKey: {{ . }}
      maxSkew: 1
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels:
          {{- include "rung.labels" $.root | nindent 10 }}
          app.kubernetes.io/component: {{ $kind }}
    {{- end }}
  containers:
    - name: rungd
      image: {{ printf "%s:%v" .Values.image.repository .Values.image.tag | quote }}
      args:
        - --name=$(POD_NAME)
        - {{ printf "--region=%s" .Values.region | quote }}
        - --shards={{ .Values.shards }}
        - --listen=0.0.0.0:7700
        - --data=/data
        - --keys-file=/secrets/keys
        - --secret-file=/secrets/secret
        - --join={{ join "," $join }}
        {{- if eq $kind "journal" }}
        # The pod's own name resolves from the start, so the node always finds itself in --join.
        - --cluster-listen=$(POD_NAME).{{ include "rung.domain" . }}:7710
        {{- else }}
        - --cluster-listen=[$(POD_IP)]:7710
        {{- end }}
        {{- range $name, $addresses := .Values.peers }}
        - {{ printf "--peer=%s=%s" $name (join "," $addresses) | quote }}
        {{- end }}
        {{- range .Values.args }}
        - {{ quote . }}
        {{- end }}
      env:
        - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
        - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
      {{- with .Values.secrets.environment }}
      envFrom: [{secretRef: {name: {{ quote . }}}}]
      {{- end }}
      ports:
        - {name: http, containerPort: 7700}
        - {name: link, containerPort: 7711}
      # A pod is not ready before this passes, and a rollout waits for it. So the next journal node goes only
      # once this one has its shards and a current journal. A restart would only begin the loading again,
      # so the limit is a day.
      startupProbe: {httpGet: {path: /readyz, port: http}, periodSeconds: 2, timeoutSeconds: 3, failureThreshold: 43200}
      livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 5, failureThreshold: 6}
      # From then on the pod stays in the Service while it can answer reads, also with full disks or no majority.
      readinessProbe: {httpGet: {path: "/readyz?for=reads", port: http}, periodSeconds: 5, timeoutSeconds: 3, failureThreshold: 3}
      resources: {{ toJson (get .Values $kind).resources }}
      securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
      volumeMounts:
        - {name: secrets, mountPath: /secrets, readOnly: true}
        {{- if eq $kind "journal" }}
        - {name: data, mountPath: /data}
        {{- end }}
  volumes:
    - name: secrets
      secret: {secretName: {{ .Values.secrets.existing | default .Release.Name | quote }}, defaultMode: 0440}
{{- end -}}
{{- end }}
