"""What the dashboard, the metrics and the alerts are made from."""
