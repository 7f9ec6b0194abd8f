"""The machines that an engine runs on: this one, one behind ssh, or a rented VM."""
