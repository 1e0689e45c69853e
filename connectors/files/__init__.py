"""Taking files from a folder, and writing files to one."""
