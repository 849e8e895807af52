"""What a reading is. MQTT and files both follow these rules."""
