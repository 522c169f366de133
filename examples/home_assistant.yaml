# A script for Home Assistant, with its MQTT integration on Lowtide's broker. Put it in scripts.yaml, and give the
# person a button for it. What they then say to the assistant is scored, until they are silent for two minutes.
lowtide_check_in:
  alias: I agree to a mood check-in
  sequence:
    - action: mqtt.publish
      data:
        topic: lowtide/v1/kiosk-1/command
        qos: 1
        payload: '{"id": "{{ context.id }}", "action": "start", "consent": true, "replace": true}'
