"""The model of long labels, which classifies whole sentences."""
