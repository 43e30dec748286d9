"""Everything that talks to Kafka without Faust, for both the worker and the commands.

- Clients: `cluster` asks about topics, offsets and groups; `reader` and `consumers` read;
  `publisher` writes; `security` and `diagnosis` cover TLS and SASL.
- Topics: `topics` names them, `admin` creates and checks them by `topic_rules`, and `topic_ids`
  tells when one was recreated.
- What a worker publishes: `outputs` and `losses`. The formats of its own two topics are in
  `internal`.
- What the commands use: `replay`, `tail`, `dead_letters`, `memory_client` and `status`.
"""
