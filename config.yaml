# Forefault works with no configuration at all. This file shows the settings that most plants want.
#   forefault check --config config.yaml
# docs/settings.md has them all.

mqtt:
  host: 127.0.0.1
  port: 1883
  # username: forefault
  # password_file: mqtt-password   # Relative names start from this file's folder.
  # ca_file: plant-ca.pem          # Turns TLS on.

# Where readings arrive. The payload format is recognised; `forefault listen` shows how each is read.
sources:
  - topic: sensors/{asset}            # {"ts": 1794904200000, "flow": 118.6, "amps": 41}
  - topic: sensors/{asset}/{sensor}   # 118.6

window: 30m    # Each decision looks this far back,
step: 5m       # and one is made this often. Changing either needs a new training.
threshold: 3   # σ. `forefault backtest --events` shows what another would do.
# timezone: Europe/Berlin   # For times that come without a zone, and for times in alert sentences.

metrics:
  host: 127.0.0.1
  port: 9464

console:
  port: 8464
  # url: https://forefault.plant.example   # As people reach it, and as messages link to it.
  # proxy: true                            # Or host: 0.0.0.0, with cert_file and key_file.

# notify:
#   maintenance: {url_file: notify/mail}   # The file holds one Apprise URL, as in mailtos://...
#   on-call: {url_file: notify/sms, severity: critical, groups: [feed-pumps]}

# alerts: {shadow: true}   # Log alerts and send none, for the first weeks.

# A group overrides the defaults for the assets that it matches. Training finds stops and roles by itself.
groups:
  feed-pumps:
    match: feed-pump-*
    running: {sensor: speed, above: 300, settle: 15m}   # Stops are neither learned nor scored.
    sensors:
      speed: {unit: rpm, context: true}                 # Informs the model, and is never blamed.
      bearing_temp: {unit: °C, direction: high, valid: [-20, 200], high_limit: 95}
      vibration: {unit: mm/s, direction: high, min_deviation: 0.3}

# One asset overrides its groups.
assets:
  feed-pump-7:
    threshold: 4
