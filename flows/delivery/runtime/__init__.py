"""What a process keeps in memory: tenants, compiled flows and leases."""
