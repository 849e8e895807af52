"""What operators see and are told: the status, the alert log, notices and notifications. Also `adopt`."""
