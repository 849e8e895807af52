"""Sparkplug B: its topics, its protobuf payloads, and the state that births leave behind."""
