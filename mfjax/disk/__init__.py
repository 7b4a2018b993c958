"""Writing files so that none is lost, whatever they hold."""
